package wire

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"net/http"

	"github.com/hardcap-go/hardcap/internal/provider"
)

// A frame of an AWS event stream is a prelude (total length, header length and their
// CRC32), headers, a payload and a CRC32.
const (
	preludeBytes  = 12
	checksumBytes = 4
)

// scanFrames splits an AWS event stream into frames. After an invalid prelude no frame
// boundary is known, so the bytes pass unparsed for the client to reject.
func (r *Reply) scanFrames() {
	start := 0
	for len(r.buf)-start >= preludeBytes {
		frame := r.buf[start:]
		totalLength, headerLength := int64(binary.BigEndian.Uint32(frame)), int64(binary.BigEndian.Uint32(frame[4:]))
		if crc32.ChecksumIEEE(frame[:8]) != binary.BigEndian.Uint32(frame[8:]) || totalLength < preludeBytes+headerLength+checksumBytes {
			r.scan = (*Reply).skipBytes
			r.skipBytes()
			return
		}
		if int64(len(frame)) < totalLength {
			break
		}
		payloadOffset := preludeBytes + headerLength
		r.readFrame(parseFrameHeaders(frame[preludeBytes:payloadOffset]), string(frame[payloadOffset:totalLength-checksumBytes]))
		start += int(totalLength)
		r.releaseBytes(start)
	}
	r.discardBytes(start)
}

func (r *Reply) skipBytes() {
	r.releaseBytes(len(r.buf))
	r.discardBytes(len(r.buf))
}

// parseFrameHeaders returns the string-valued headers that precede any malformed one.
func parseFrameHeaders(data []byte) map[string]string {
	const bytesType, stringType = 6, 7
	valueSizes := [...]int{0, 0, 1, 2, 4, 8, bytesType: 2, stringType: 2, 8, 16} // by type; for these two, the size of the length prefix
	headers := map[string]string{}
	for len(data) > 0 && len(data) >= int(data[0])+2 {
		typeOffset := int(data[0]) + 1
		name, valueType, value := data[1:typeOffset], int(data[typeOffset]), data[typeOffset+1:]
		if valueType >= len(valueSizes) || len(value) < valueSizes[valueType] {
			break
		}
		size := valueSizes[valueType]
		if valueType == bytesType || valueType == stringType {
			if size += int(binary.BigEndian.Uint16(value)); len(value) < size {
				break
			}
			headers[string(name)] = string(value[2:size])
		}
		data = value[size:]
	}
	return headers
}

var exceptionStatuses = map[string]int{
	"throttlingException":         http.StatusTooManyRequests,
	"serviceUnavailableException": http.StatusServiceUnavailable,
	"validationException":         http.StatusBadRequest,
}

func (r *Reply) readFrame(headers map[string]string, payload string) {
	switch {
	case headers[":message-type"] != "event":
		status := cmp.Or(exceptionStatuses[headers[":exception-type"]], http.StatusBadGateway) // the provider may have done the work
		r.resp.Err, r.mayBeLastEvent = &provider.HTTPError{StatusCode: status, Body: payload}, true
	case r.req.Endpoint.API == Converse:
		r.resp.Model = r.req.Model // no event names it, and it marks the response as started
		r.readConverseEvent(headers[":event-type"], r.event.parseText(payload))
	default: // InvokeModelWithResponseStream wraps the model's own events
		if event, err := base64.StdEncoding.DecodeString(r.event.parseText(payload).getValue("bytes").getString()); err == nil {
			r.readEvent(string(event))
		}
	}
}
