package core

import (
	"context"
	"maps"
)

// frame is all the state that this package stores in a context, so that a hook needs
// one lookup.
type frame struct {
	run  *Run
	keys *keySet
	call *Call    // the enclosing model call
	tool *ToolRun // the enclosing tool call
	next *nextRunOptions
}

// nextRunOptions applies to the next run that is started from a context.
type nextRunOptions struct {
	limits *Limits
	resume *resumption
}

// keySet is immutable, so its address identifies its contents.
type keySet struct{ values map[string]string }

func (k *keySet) getValues() map[string]string {
	if k == nil {
		return nil
	}
	return k.values
}

type frameKey struct{}

type frameContext struct {
	context.Context
	frame
}

func (s *frameContext) Value(key any) any {
	if _, ok := key.(frameKey); ok {
		return s
	}
	return s.Context.Value(key)
}

func getFrame(ctx context.Context) frame {
	if s, ok := ctx.Value(frameKey{}).(*frameContext); ok {
		return s.frame
	}
	return frame{}
}

// WithKey sets the value of a key, such as a user ID, for budgets with that name in
// Per. An empty value counts as a missing key.
func WithKey(ctx context.Context, name, value string) context.Context {
	f := getFrame(ctx)
	values := make(map[string]string, len(f.keys.getValues())+1)
	maps.Copy(values, f.keys.getValues())
	values[name] = value
	f.keys = &keySet{values}
	return &frameContext{ctx, f}
}

// WithLimits sets the limits of the next run started. A zero field keeps the
// guard's value. The limits of enclosing runs still apply.
func WithLimits(ctx context.Context, limits Limits) context.Context {
	return withNextRunOptions(ctx, func(n *nextRunOptions) { n.limits = &limits })
}

func withNextRunOptions(ctx context.Context, set func(*nextRunOptions)) context.Context {
	f := getFrame(ctx)
	var next nextRunOptions
	if f.next != nil {
		next = *f.next
	}
	set(&next)
	f.next = &next
	return &frameContext{ctx, f}
}

// Detach returns a context with the keys and values of ctx but without its
// run, deadline or cancellation, for work that outlives a request and starts a
// run of its own.
func Detach(ctx context.Context) context.Context {
	return &frameContext{context.WithoutCancel(ctx), frame{keys: getFrame(ctx).keys}}
}

// RunFrom returns the run that ctx carries, or nil.
func RunFrom(ctx context.Context) *Run { return getFrame(ctx).run }

// getHookFrame returns the frame in which a hook of r was called.
func (r *Run) getHookFrame(ctx context.Context) frame {
	f := getFrame(ctx)
	f.run = r
	if f.keys == nil {
		f.keys = r.keys
	}
	return f
}

// getCallInTree returns the enclosing model call if it belongs to tree.
func (f *frame) getCallInTree(tree *runTree) *Call {
	if f.call != nil && f.call.run.tree == tree {
		return f.call
	}
	return nil
}
