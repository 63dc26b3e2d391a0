package sqlstore

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/hardcap-go/hardcap/core/store"
	"github.com/hardcap-go/hardcap/internal/batch"
	"github.com/hardcap-go/hardcap/internal/ledger"
	"github.com/hardcap-go/hardcap/internal/recovery"
)

type opKind uint8

const (
	holdOp opKind = iota
	settleOp
	appendOp
)

// operation is one call of the store.
type operation struct {
	kind       opKind
	hold       *store.Hold
	log        string
	maxEntries int
	entries    []string
}

func (o operation) Clone() operation {
	if o.hold != nil {
		o.hold = batch.CloneHold(o.hold)
	}
	o.entries = slices.Clone(o.entries)
	return o
}

func (o operation) CopyResult(clone operation) {
	if o.hold != nil {
		batch.CopyResult(o.hold, clone.hold)
	}
}

// rowState is a row that a batch reads, and the batch's changes to it.
type rowState struct {
	Row                // as read; Value is nil if the row did not exist
	content rowContent // nil if the row does not exist
	err     error
	locked  bool
	dirty   bool
}

// operationBatch is a batch of operations. It can be applied repeatedly, to different
// snapshots of its rows.
type operationBatch struct {
	ops         []operation
	errs        []error
	keys, locks []string
	hasAppend   bool
	states      map[string]*rowState
	statesByOp  [][]*rowState // for a hold: its page, meters, Unless and Then

	sessionID   uint64
	minSequence int64 // the session's row is older than this after a loss of data
	session     *rowState

	// The results of applyOperations.
	now, validUntil int64 // the results are valid in [now, validUntil)
	writes          []Row
	createdCount    int
	entries         map[string][]byte // log entries by key; nil deletes the entry
}

func newOperationBatch(ops []operation, errs []error, session *recovery.Session) *operationBatch {
	b := &operationBatch{ops: ops, errs: errs, states: make(map[string]*rowState, len(ops)), statesByOp: make([][]*rowState, len(ops))}
	b.sessionID, b.minSequence = session.GetPosition()
	b.session = b.addRow(sessionRow, strconv.FormatUint(b.sessionID, 36), true)
	for i, o := range ops {
		used := make([]*rowState, 0, 6)
		useRow := func(kind, key string, lock bool) { used = append(used, b.addRow(kind, key, lock)) }
		switch h := o.hold; o.kind {
		case appendOp:
			useRow(logRow, o.log, true)
			b.hasAppend = true
		default:
			useRow("", buildPageKey(h.ID), true)
			for j := range h.Meters {
				useRow(meterRow, h.Meters[j].Key, true)
			}
			if o.kind == settleOp {
				break
			}
			// A hold that only reads notes does not lock them, so such holds do not
			// block each other.
			for _, key := range h.Unless {
				useRow(noteRow, key, h.Then.Key != "")
			}
			if h.Then.Key != "" {
				useRow(noteRow, h.Then.Key, true)
			}
		}
		b.statesByOp[i] = used
	}
	return b
}

func (b *operationBatch) addRow(kind, key string, lock bool) *rowState {
	state := b.states[kind+key]
	if state == nil {
		state = &rowState{Row: Row{Key: kind + key}}
		b.states[state.Key], b.keys = state, append(b.keys, state.Key)
	}
	if lock && !state.locked {
		state.locked, b.locks = true, append(b.locks, state.Key)
	}
	return state
}

// applyOperations computes the result of every operation from rows, and sets b.writes.
func (b *operationBatch) applyOperations(rows []Row, now int64) {
	b.now, b.validUntil, b.writes, b.createdCount = now, store.Never, make([]Row, 0, len(b.locks)), 0
	b.entries = nil
	for _, state := range b.states {
		*state = rowState{Row: Row{Key: state.Key}}
	}
	for _, r := range rows {
		state := b.states[r.Key]
		state.Row = r
		state.err = decodeRow(r, state.getOrCreateContent())
	}
	session := b.session.getOrCreateContent().(*sessionContent)
	for i, o := range b.ops {
		if session.sequence < b.minSequence {
			b.errs[i] = recovery.LossError{StoredSequence: session.sequence}
		} else {
			b.errs[i] = b.applyOperation(o, b.statesByOp[i])
		}
	}
	for _, key := range b.keys {
		if state := b.states[key]; state.dirty {
			b.queueWrite(state)
		}
	}
	if len(b.writes) > 0 {
		session.sequence, session.writtenAt = session.sequence+1, now
		b.queueWrite(b.session)
	}
	for key, value := range b.entries {
		b.writes = append(b.writes, Row{Key: key, Value: value, Expires: store.Never})
	}
}

// getOrCreateContent returns the row's content, and creates empty content if there is
// none.
func (state *rowState) getOrCreateContent() rowContent {
	if state.content == nil {
		switch state.Key[:1] {
		case pageRow:
			state.content = new(ledger.Page)
		case meterRow:
			state.content = new(ledger.Meter)
		case sessionRow:
			state.content = new(sessionContent)
		case logRow:
			state.content = new(logBounds)
		default:
			state.content = new(textContent)
		}
	}
	return state.content
}

// editContent returns the row's content and marks the row dirty.
func (state *rowState) editContent() rowContent {
	state.dirty = true
	return state.getOrCreateContent()
}

func (state *rowState) setNote(value string) {
	if state.content, state.dirty = nil, true; value != "" {
		state.content = new(textContent(value))
	}
}

func (b *operationBatch) queueWrite(state *rowState) {
	r := Row{Key: state.Key}
	if state.content != nil {
		r.Value, r.Expires, r.Version = encodeRow(state.content), state.content.Expires(), rand.Int64()
		if state.Key[:1] == pageRow {
			// A page's expiry changes on every write. Rounding it up avoids most index
			// updates.
			const step = int64(time.Minute / time.Microsecond)
			r.Expires = max(state.Expires, r.Expires-r.Expires%step+step)
		}
		if state.Value == nil {
			b.createdCount++
		}
	}
	b.writes = append(b.writes, r)
}

func (b *operationBatch) applyOperation(o operation, states []*rowState) error {
	for _, state := range states {
		if state.err != nil {
			return state.err
		}
	}
	switch o.kind {
	case appendOp:
		b.applyAppend(o, states[0].editContent().(*logBounds))
	default:
		h, meterStates := o.hold, states[1:1+len(o.hold.Meters)]
		meters := make([]*ledger.Meter, len(meterStates))
		for i, state := range meterStates {
			meters[i], _ = state.content.(*ledger.Meter)
		}
		if o.kind == holdOp {
			b.applyHold(h, states, meters)
		} else if ledger.SettleHold(h, b.now, states[0].editContent().(*ledger.Page), meters) {
			for i, state := range meterStates {
				state.dirty = state.dirty || meters[i] != nil
			}
		}
		b.validUntil = min(b.validUntil, ledger.GetValidUntil(h, meters))
	}
	return nil
}

func (b *operationBatch) applyHold(h *store.Hold, states []*rowState, meters []*ledger.Meter) {
	var notes map[string]string
	for i, key := range h.Unless {
		if t, ok := states[1+len(meters)+i].content.(*textContent); ok {
			notes = map[string]string{key: string(*t)}
			break
		}
	}
	page, _ := states[0].content.(*ledger.Page)
	if !ledger.CheckHold(h, b.now, page, meters, notes) {
		return
	}
	for i := range meters {
		meters[i] = states[1+i].editContent().(*ledger.Meter)
	}
	ledger.ApplyHold(h, states[0].editContent().(*ledger.Page), meters)
	if h.Then.Key != "" {
		states[len(states)-1].setNote(h.Then.Value)
	}
}

// applyAppend writes and deletes log entries without reading them. The lock on bounds
// protects them.
func (b *operationBatch) applyAppend(o operation, bounds *logBounds) {
	if b.entries == nil {
		b.entries = map[string][]byte{}
	}
	for _, entry := range o.entries[max(len(o.entries)-o.maxEntries, 0):] {
		b.entries[buildEntryKey(o.log, bounds.Next)] = encodeRow(new(textContent(entry)))
		bounds.Next++
	}
	for ; bounds.Next-bounds.First > uint64(o.maxEntries); bounds.First++ {
		b.entries[buildEntryKey(o.log, bounds.First)] = nil
	}
}
