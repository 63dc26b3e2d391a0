package core

import (
	"cmp"
	"time"
)

// runLimits is a run's limits and prices, combined with those of its ancestors.
type runLimits struct {
	Limits // as configured for this run: a zero field is a default
	parent *runLimits

	isShadow bool
	max      amounts
	wall     limitDeadline

	enforced     callLimits // of the chain's runs that are not in shadow mode
	all          callLimits
	hasShadowRun bool // some run of the chain is in shadow mode
	prices       priceOverrides
	priceSets    *modelCache[*priceSet] // under prices
}

func (l *runLimits) resolveDefaults(p *policy) {
	l.max = amounts{resolveLimit(l.Steps, defaultSteps), resolveLimit(l.Tokens, noLimit), resolveLimit(l.Cost, defaultCost)}
	if parent := l.parent; parent != nil {
		l.enforced, l.all, l.hasShadowRun, l.prices = parent.enforced, parent.all, parent.hasShadowRun, parent.prices
	}
	if l.priceSets = &p.priceSets; len(l.prices) > 0 { // an ancestor's prices also apply
		l.priceSets = new(modelCache[*priceSet])
	}
	if p.prices != nil {
		l.prices = append(priceOverrides{p.prices}, l.prices...)
	}
	l.all.mergeLimits(l)
	if l.isShadow = p.Shadow; l.isShadow {
		l.hasShadowRun = true
	} else {
		l.enforced.mergeLimits(l)
	}
}

// callLimits is the strictest of each per-call limit over a chain of runs.
type callLimits struct {
	hasRun                           bool // the chain has such a run
	limitsCost, limitsTokens         bool // a run limits these
	input, output, minOutput, opaque int
	timeout                          time.Duration
}

func (l *callLimits) mergeLimits(own *runLimits) {
	l.hasRun = true
	l.limitsCost = l.limitsCost || own.max.cost != noLimit
	l.limitsTokens = l.limitsTokens || own.max.tokens != noLimit || resolveLimit(own.InputTokens, noLimit) != noLimit
	l.input, l.output = selectStricter(l.input, own.InputTokens), selectStricter(l.output, own.OutputTokens)
	l.timeout = selectStricter(l.timeout, own.CallTimeout)
	l.minOutput = cmp.Or(own.MinOutputTokens, l.minOutput)
	l.opaque = cmp.Or(own.OpaqueTokens, l.opaque)
}

func (l *runLimits) getCallLimits(includeShadow bool) *callLimits {
	if includeShadow {
		return &l.all
	}
	return &l.enforced
}

// mergeToolLimits merges the per-call limits of a tool over the chain of runs.
func (l *runLimits) mergeToolLimits(name string) (merged ToolLimits) {
	for ; l != nil; l = l.parent {
		own := l.getToolLimits(name)
		merged.Cost, merged.Polls = max(merged.Cost, own.Cost), merged.Polls || own.Polls
		if !l.isShadow {
			merged.ResultChars, merged.Timeout = selectStricter(merged.ResultChars, own.ResultChars), selectStricter(merged.Timeout, own.Timeout)
			merged.Soft = merged.Soft || own.Soft
		}
	}
	return merged
}

// resolveLimit converts a limit field to a number: 0 gives fallback, Unlimited gives
// noLimit and None gives 0.
func resolveLimit[T ~int | ~int64](field T, fallback int64) int64 {
	switch field {
	case 0:
		return fallback
	case Unlimited:
		return noLimit
	case None:
		return 0
	}
	return int64(field)
}

// selectStricter returns the stricter of two limit fields. A zero field is ignored.
func selectStricter[T ~int | ~int64](a, b T) T {
	if a == 0 || b != 0 && resolveLimit(b, 0) < resolveLimit(a, 0) {
		return b
	}
	return a
}
