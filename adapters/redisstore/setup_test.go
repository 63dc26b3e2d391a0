package redisstore_test

import (
	"context"
	"crypto/rand"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/hardcap-go/hardcap/adapters/redisstore"
	"github.com/hardcap-go/hardcap/core/store"
	"github.com/hardcap-go/hardcap/internal/testserver"
)

// assertAllMethodsFail expects an error with the substring from every method of s.
func assertAllMethodsFail(t *testing.T, s store.Store, substring string) {
	t.Helper()
	for name, call := range getMethodCalls(s, newHold("a")) {
		if err := call(t.Context()); err == nil || !strings.Contains(err.Error(), substring) {
			t.Errorf("%s: got %v, expected %s", name, err, substring)
		}
	}
}

func requireAllMethodsSucceed(t *testing.T, s store.Store) {
	t.Helper()
	for _, call := range getMethodCalls(s, newHold(rand.Text())) {
		requireNoError(t, call(t.Context()))
	}
}

// createUser returns a client of a new user with the ACL rules, on each server of addrs.
func createUser(t *testing.T, addrs []string, rules ...string) redis.UniversalClient {
	name := rand.Text()
	for _, addr := range addrs {
		requireNoError(t, newClient(t, addr).ACLSetUser(t.Context(), name, append([]string{"on", ">PASSWORD"}, rules...)...).Err())
	}
	client := redis.NewUniversalClient(&redis.UniversalOptions{Addrs: addrs, Username: name, Password: "PASSWORD"})
	t.Cleanup(func() { client.Close() })
	return client
}

func readDocumentedACL(t *testing.T) []string {
	manual, err := os.ReadFile("../../docs/redis.md")
	requireNoError(t, err)
	match := regexp.MustCompile("ACL SETUSER myapp on >PASSWORD (.*)").FindSubmatch(manual)
	if match == nil {
		t.Fatal("docs/redis.md has no ACL SETUSER command")
	}
	return strings.Fields(string(match[1]))
}

func TestRingIsRefused(t *testing.T) {
	ring := redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"a": testserver.SharedRedis(t).Addr}})
	defer ring.Close()
	assertAllMethodsFail(t, redisstore.New(ring), "redis.Ring")
	assertAllMethodsFail(t, redisstore.New(struct{ *redis.Ring }{ring}), "redis.Ring")
}

func TestEvictionPolicy(t *testing.T) {
	addrs := []string{testserver.NewRedis(t, "--appendonly", "no").Addr}
	admin := newClient(t, addrs...)
	for _, policy := range []string{"allkeys-lru", "allkeys-lfu", "allkeys-random"} {
		requireNoError(t, admin.ConfigSet(t.Context(), "maxmemory-policy", policy).Err())
		assertAllMethodsFail(t, redisstore.New(createUser(t, addrs, "~*", "+@all", "-config")), policy)
		assertAllMethodsFail(t, redisstore.New(createUser(t, addrs, "~*", "+@all", "-info")), policy)
	}
	s := redisstore.New(admin)
	assertAllMethodsFail(t, s, "maxmemory-policy")
	requireAllMethodsSucceed(t, redisstore.New(createUser(t, addrs, "~*", "+@all", "-info", "-config")))
	requireNoError(t, admin.ConfigSet(t.Context(), "maxmemory-policy", "volatile-lru").Err())
	requireAllMethodsSucceed(t, s)
}

func TestDocumentedACL(t *testing.T) {
	addrs, rules := []string{testserver.NewRedis(t, "--appendonly", "no").Addr}, readDocumentedACL(t)
	requireAllMethodsSucceed(t, redisstore.New(createUser(t, addrs, rules...)))
	runContractTests(t, createUser(t, addrs, append(rules, "~*")...)) // the tests use random prefixes

	// Without any one command of the scripts, nothing is written and the error names it.
	for _, rule := range rules[slices.Index(rules, "+time"):] {
		if rule != "+hset" {
			assertAllMethodsFail(t, redisstore.New(createUser(t, addrs, append(rules, "-"+rule[1:])...)), rule)
		}
	}
	assertAllMethodsFail(t, redisstore.New(createUser(t, addrs, "~*", "+@read", "+@write", "+@scripting", "+@connection")), "+time")
	assertLevel(t, redisstore.New(createUser(t, addrs, append(rules, "-@write")...)), "a", 0, 0)
}

// A process that crashes leaves a lease, which only a write can expire.
func TestReadOnlyUserReadsAfterALeaseExpires(t *testing.T) {
	addrs, rules := []string{testserver.NewRedis(t, "--appendonly", "no").Addr}, readDocumentedACL(t)
	writer, h := redisstore.New(createUser(t, addrs, rules...)), newHold("a")
	requireNoError(t, writer.Hold(t.Context(), h))
	afterLease := redisstore.WithClock(func() time.Time { return time.UnixMicro(h.Now + h.Lease + 1) })

	reader := redisstore.New(createUser(t, addrs, append(rules, "-@write")...), afterLease)
	assertLevel(t, reader, "a", 0, h.Meters[0].Hold)
	if err := reader.Hold(t.Context(), newHold("a")); err == nil {
		t.Error("a read-only user placed a hold")
	}
	assertLevel(t, redisstore.New(createUser(t, addrs, rules...), afterLease), "a", h.Meters[0].Hold, 0)
}

func TestSlotMigration(t *testing.T) {
	t.Parallel()
	ctx, addrs := t.Context(), testserver.NewCluster(t, "--appendonly", "no").Addrs
	s := redisstore.New(createUser(t, addrs, readDocumentedACL(t)...))
	callCount := int64(0)
	makeCall := func(ctx context.Context) error {
		h := newHold("a")
		if err := s.Hold(ctx, h); err != nil {
			return err
		}
		callCount++
		if err := s.Append(ctx, "log", 9, []string{"entry"}); err != nil {
			return err
		}
		return s.Settle(ctx, h)
	}
	requireNoError(t, makeCall(ctx))

	slot := int(newClient(t, addrs[0]).ClusterKeySlot(ctx, "hardcap").Val())
	sourceIndex := slot * 3 / 16384
	targetAddr := addrs[(sourceIndex+1)%3]
	source, target := newClient(t, addrs[sourceIndex]), newClient(t, targetAddr)
	sourceID, targetID := source.ClusterMyID(ctx).Val(), target.ClusterMyID(ctx).Val()
	requireNoError(t, target.Do(ctx, "CLUSTER", "SETSLOT", slot, "IMPORTING", sourceID).Err())
	requireNoError(t, source.Do(ctx, "CLUSTER", "SETSLOT", slot, "MIGRATING", targetID).Err())
	requireNoError(t, makeCall(ctx)) // every key is on the source

	host, port, _ := strings.Cut(targetAddr, ":")
	result := make(chan error, 1)
	for i, key := range source.ClusterGetKeysInSlot(ctx, slot, 100).Val() {
		requireNoError(t, source.Migrate(ctx, host, port, key, 0, time.Minute).Err())
		if i == 0 {
			go func() { result <- makeCall(ctx) }()
		}
		time.Sleep(100 * time.Millisecond) // in total, longer than the client's own retries
	}
	requireNoError(t, <-result)
	requireNoError(t, makeCall(ctx)) // every key is on the target

	requireNoError(t, target.Do(ctx, "CLUSTER", "SETSLOT", slot, "NODE", targetID).Err())
	requireNoError(t, source.Do(ctx, "CLUSTER", "SETSLOT", slot, "NODE", targetID).Err())
	requireNoError(t, makeCall(ctx))
	assertLevel(t, s, "a", 2*callCount, 0)
}
