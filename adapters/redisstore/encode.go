package redisstore

import (
	"encoding/binary"
	"math"

	"github.com/hardcap-go/hardcap/core/store"
	"github.com/hardcap-go/hardcap/internal/batch"
)

// Operation kinds. The values match the constants in decide.lua.
const (
	opHold = iota + 1
	opPeek
	opSettle
)

// Prefixes of the field names in the state hash.
const (
	meterField   = "m"
	noteField    = "n"
	holdField    = "h"
	pageField    = "c"
	sessionField = "csession"
)

const (
	serverClock = -1
	pageSize    = 48 // IDs per page: one bit of a float64 each
)

var littleEndian = binary.LittleEndian

type operation struct {
	kind byte
	*store.Hold
}

func (o operation) Clone() operation           { return operation{o.kind, batch.CloneHold(o.Hold)} }
func (o operation) CopyResult(clone operation) { batch.CopyResult(o.Hold, clone.Hold) }

// encoder builds the arguments of decide.lua: the encoded batch, followed by the
// distinct hash fields that the batch uses.
type encoder struct {
	buf          []byte
	name         []byte // the latest field name
	args         []any
	fieldIndexes map[string]int
}

func encodeBatch(now int64, sessionID uint64, sequence int64, ops []operation) []any {
	session := littleEndian.AppendUint64([]byte(sessionField), sessionID)
	e := encoder{
		buf:          make([]byte, 0, 320*(len(ops)+1)),
		args:         append(make([]any, 0, 10+2*len(ops)), nil, "format", "upkeep", session),
		fieldIndexes: make(map[string]int, len(ops)),
	}
	e.writeNumbers(now, sequence)
	for _, o := range ops {
		e.writeOperation(o)
	}
	e.args[0] = e.buf
	return e.args
}

func (e *encoder) writeOperation(o operation) {
	e.buf = append(e.buf, o.kind)
	e.writeFieldIndex(holdField, encodeID(o.ID.Origin, o.ID.Seq))
	e.writeFieldIndex(pageField, encodeID(o.ID.Origin, o.ID.Seq/pageSize))
	e.writeNumbers(1 << (o.ID.Seq % pageSize))
	e.writeUint32(len(o.Meters))
	if o.kind == opSettle {
		e.writeSettle(o)
	} else {
		e.writeHold(o)
	}
}

func encodeID(origin, n uint64) string {
	return string(littleEndian.AppendUint64(littleEndian.AppendUint64(make([]byte, 0, 16), origin), n))
}

func (e *encoder) writeSettle(o operation) {
	for i := range o.Meters {
		m := &o.Meters[i]
		used := m.Used
		if o.Cancel {
			used = -m.Spend
		}
		e.writeFieldIndex(meterField, m.Key)
		e.writeNumbers(m.End, m.Span, m.Hold, used)
	}
}

func (e *encoder) writeHold(o operation) {
	from, to := int64(0), int64(store.Never) // the intersection of the fixed windows
	for i := range o.Meters {
		if m := &o.Meters[i]; m.Span == 0 {
			from, to = max(from, m.Start), min(to, m.End)
		}
	}
	e.writeNumbers(from, to)
	if o.Then.Key != "" {
		e.writeFieldIndex(noteField, o.Then.Key)
	} else {
		e.writeUint32(0)
	}
	e.writeString("", o.Then.Value)
	e.writeNumbers(o.Lease)
	e.writeHeldAmounts(o)
	e.writeUint32(len(o.Unless))
	for _, key := range o.Unless {
		e.writeFieldIndex(noteField, key)
	}
	for i := range o.Meters { // the limit checks
		m := &o.Meters[i]
		available := m.Limit - m.Spend - m.Hold
		if m.Limit == store.NoLimit {
			available = math.MaxInt64
		}
		e.writeFieldIndex(meterField, m.Key)
		e.writeNumbers(available)
	}
	for i := range o.Meters { // the charges
		m := &o.Meters[i]
		spend, hold := m.Spend, m.Hold
		if o.Lease == 0 {
			spend, hold = spend+hold, 0
		}
		e.writeFieldIndex(meterField, m.Key)
		e.writeNumbers(m.Limit, m.End, m.Span, spend, hold, m.Extra)
	}
}

// writeHeldAmounts writes the amounts that the server counts as spent when the lease of
// o expires.
func (e *encoder) writeHeldAmounts(o operation) {
	e.writeUint32(0)
	if o.kind != opHold || o.Lease == 0 {
		return
	}
	start := len(e.buf)
	for i := range o.Meters {
		if m := &o.Meters[i]; m.Hold > 0 {
			e.writeString(meterField, m.Key)
			e.writeNumbers(m.End, m.Span, m.Hold)
		}
	}
	littleEndian.PutUint32(e.buf[start-4:], uint32(len(e.buf)-start))
}

func (e *encoder) writeFieldIndex(prefix, key string) {
	name := append(append(e.name[:0], prefix...), key...)
	i, ok := e.fieldIndexes[string(name)]
	if e.name = name; !ok {
		field := string(name)
		i = len(e.args)
		e.fieldIndexes[field], e.args = i, append(e.args, field)
	}
	e.writeUint32(i)
}

func (e *encoder) writeUint32(n int) { e.buf = littleEndian.AppendUint32(e.buf, uint32(n)) }

func (e *encoder) writeString(prefix, s string) {
	e.writeUint32(len(prefix) + len(s))
	e.buf = append(append(e.buf, prefix...), s...)
}

func (e *encoder) writeNumbers(numbers ...int64) {
	for _, n := range numbers {
		e.buf = littleEndian.AppendUint64(e.buf, math.Float64bits(float64(n)))
	}
}
