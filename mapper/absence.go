package mapper

// This file decides whether searches that found nothing prove that a node has no server.

import (
	"fmt"
	"slices"
	"strings"
)

// noMatchError wraps ErrNotFound only if the look-up's direct reads could have shown the server.
func (l *lookup[S]) noMatchError(searches []search, nearMisses []string) error {
	var tried []string
	for _, s := range searches {
		tried = append(tried, s.String())
	}
	text := "no server matches by " + strings.Join(tried, " or ")

	slices.Sort(nearMisses)
	nearMisses = slices.Compact(nearMisses)
	if len(nearMisses) > 0 {
		text += " (" + strings.Join(nearMisses[:min(len(nearMisses), 3)], "; ") + ")"
	}

	reads := l.directReads()
	for _, read := range reads {
		if err := blocksAbsence(read.skipped, l.node); err != nil {
			return noCandidateError{fmt.Errorf("%s, but %w", text, err)}
		}
	}
	for _, s := range searches {
		if doubt := l.whyIncomparable(s.matcher, reads); doubt != "" {
			return unmatchedError(text + ", but " + doubt)
		}
	}
	return absentError(text)
}

func unmatchedError(why string) error {
	const fix = "start the kubelet with --provider-id, or change the option matchers"
	return noCandidateError{fmt.Errorf("%w: %s; %s", ErrUnmatched, why, fix)}
}

func (l *lookup[S]) directReads() []page[S] {
	var reads []page[S]
	for _, named := range l.byName {
		reads = append(reads, named)
	}
	if l.ownList != nil {
		reads = append(reads, page[S]{servers: l.ownList.servers, skipped: l.ownList.skipped})
	}
	return reads
}

// optionalValues names the values that a backend need not give.
var optionalValues = map[Matcher]string{ByIP: "IP", BySystemUUID: "system UUID"}

// whyIncomparable is empty if every server that the node could be bound to had a value to compare.
func (l *lookup[S]) whyIncomparable(matcher Matcher, reads []page[S]) string {
	value, isOptional := optionalValues[matcher]
	if !isOptional {
		return ""
	}
	if !l.client.hasGiven(matcher) {
		return fmt.Sprintf("that compares a server's %s, and the backend gives none", value)
	}

	for _, read := range reads {
		for _, server := range read.servers {
			isEligible := !server.State.Ending() && l.options.inCluster(server.Tags)
			if isEligible && strings.Join(matcher.serverValues(server.Identity), "") == "" {
				return fmt.Sprintf("that compares a server's %s, and the backend gives none for %s", value, server.ID)
			}
		}
	}
	return ""
}
