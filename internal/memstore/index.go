package memstore

import (
	"hash/maphash"
	"iter"
	"sync/atomic"

	"github.com/hardcap-go/hardcap/core/store"
	"github.com/hardcap-go/hardcap/internal/ledger"
	"github.com/hardcap-go/hardcap/internal/storekey"
)

// shardCount keeps each shard small enough to resize or scan under the store's mutex.
const shardCount = 1024

// meter is a ledger.Meter in the index. Its first cache line is rarely written, so a
// lookup causes no false sharing with the CPU that is charging the meter.
type meter struct {
	key   string
	hash  uint64
	owner *meterIndex // nil once removed
	next  atomic.Pointer[meter]
	ledger.Meter
}

// meterIndex is a chained hash table of meters. With many keys, cache misses on the
// meters dominate the time of a hold. Unlike a map, meterIndex lets callers do their
// lookups in parallel, before they lock the store's mutex.
type meterIndex struct {
	seed    maphash.Seed
	buckets [shardCount]atomic.Pointer[bucketArray]
	sizes   [shardCount]int
	size    int // without totals, which must not take the room of buckets
}

type bucketArray []atomic.Pointer[meter]

func (b bucketArray) getHead(hash uint64) *atomic.Pointer[meter] {
	return &b[hash/shardCount&uint64(len(b)-1)]
}

func (b bucketArray) linkMeter(m *meter) {
	head := b.getHead(m.hash)
	m.next.Store(head.Load())
	head.Store(m)
}

// findMeter returns the meter of key, or nil. It is safe without the store's mutex, but
// may then miss a meter or return a removed one.
func (x *meterIndex) findMeter(key string) *meter {
	hash := maphash.Comparable(x.seed, key)
	return x.getChain(hash).findInChain(hash, key)
}

// setRefs sets the Ref of each request to the result of findMeter, unless it already
// refers to a meter with the request's key.
func (x *meterIndex) setRefs(requests []store.Meter) {
	for len(requests) > 0 {
		doneCount := 1
		if m, _ := requests[0].Ref.(*meter); m == nil || m.key != requests[0].Key {
			doneCount = min(len(requests), inlineMeterCount)
			x.findMeters(requests[:doneCount])
		}
		requests = requests[doneCount:]
	}
}

// findMeters sets the Ref of at most inlineMeterCount requests. Each step is made for all
// requests, so that their cache misses overlap.
func (x *meterIndex) findMeters(requests []store.Meter) {
	var hashes [inlineMeterCount]uint64
	var chains [inlineMeterCount]*meter
	for i := range requests {
		hashes[i] = maphash.Comparable(x.seed, requests[i].Key)
	}
	for i := range requests {
		chains[i] = x.getChain(hashes[i])
	}
	for i := range requests {
		requests[i].Ref = chains[i].findInChain(hashes[i], requests[i].Key)
	}
}

// getChain returns the first meter in the bucket of hash, or nil.
func (x *meterIndex) getChain(hash uint64) *meter {
	if b := x.buckets[hash%shardCount].Load(); b != nil {
		return b.getHead(hash).Load()
	}
	return nil
}

// findInChain returns the meter of key among m, which may be nil, and its successors.
func (m *meter) findInChain(hash uint64, key string) *meter {
	for m != nil && (m.hash != hash || m.key != key) {
		m = m.next.Load()
	}
	return m
}

func (x *meterIndex) addLocked(key string) *meter {
	m := &meter{key: key, owner: x, hash: maphash.Comparable(x.seed, key)}
	shard := m.hash % shardCount
	if b, n := x.buckets[shard].Load(), x.sizes[shard]; b == nil || 2*n >= len(*b) {
		grown := make(bucketArray, max(4*n, 2))
		for old := range x.iterateShardLocked(shard) {
			grown.linkMeter(old)
		}
		x.buckets[shard].Store(&grown)
	}
	x.buckets[shard].Load().linkMeter(m)
	x.sizes[shard]++
	if !storekey.IsTotal(key) {
		x.size++
	}
	return m
}

func (x *meterIndex) removeLocked(m *meter) {
	shard := m.hash % shardCount
	link := x.buckets[shard].Load().getHead(m.hash)
	for link.Load() != m {
		link = &link.Load().next
	}
	link.Store(m.next.Swap(nil))
	m.owner = nil
	x.sizes[shard]--
	if !storekey.IsTotal(m.key) {
		x.size--
	}
}

// iterateShardLocked yields the meters of one shard. The caller may relink them.
func (x *meterIndex) iterateShardLocked(shard uint64) iter.Seq[*meter] {
	return func(yield func(*meter) bool) {
		b := x.buckets[shard].Load()
		for i := 0; b != nil && i < len(*b); i++ {
			for m := (*b)[i].Load(); m != nil; {
				next := m.next.Load()
				if !yield(m) {
					return
				}
				m = next
			}
		}
	}
}
