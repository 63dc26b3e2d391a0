package batch

import (
	"slices"

	"github.com/hardcap-go/hardcap/core/store"
)

// CloneHold returns a copy of h that shares no mutable memory with it.
func CloneHold(h *store.Hold) *store.Hold {
	c := *h
	c.Meters, c.Unless = slices.Clone(h.Meters), slices.Clone(h.Unless)
	for i := range c.Meters {
		c.Meters[i].Level = store.Level{}
	}
	return &c
}

// CopyResult copies the result fields of source, a clone of h, to h.
func CopyResult(h, source *store.Hold) {
	h.Outcome, h.Now, h.Blocker = source.Outcome, source.Now, source.Blocker
	for i := range h.Meters {
		h.Meters[i].Level = source.Meters[i].Level
	}
}
