package instances

// One case for each rule of evidence.go.

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/internal/cloud"
)

// An event is a look-up or a change of the Node, some time after noon.
type event func(evidence) evidence

// missAt is a direct read that misses a silent Node's server, unless the changes say otherwise.
func missAt(d time.Duration, changes ...func(*lookup)) event {
	l := lookup{node: nodeWith(v1.ConditionUnknown), finding: serverMissing, read: stampAt(d), direct: true}
	for _, change := range changes {
		change(&l)
	}
	return func(e evidence) evidence { return e.afterMiss(l, 30*time.Second) }
}

func updateAt(d time.Duration, node *v1.Node) event {
	return func(e evidence) evidence { return e.afterNodeUpdate(node, noon.Add(d)) }
}

func anError(e evidence) evidence {
	e.failedSince = true
	return e
}

func blindness(e evidence) evidence {
	e.blind = true
	return e
}

func aWitness(e evidence) evidence {
	e.witnessed.n++
	return e
}

func evidenceAfter(node *v1.Node, events ...event) evidence {
	e := newEvidence(node, stampAt(0))
	for _, event := range events {
		e = event(e)
	}
	return e
}

func TestEvidenceOfMisses(t *testing.T) {
	const s = time.Second
	silent, reports := nodeWith(v1.ConditionUnknown), nodeWith(v1.ConditionFalse)
	beaten := withNewHeartbeat(nodeWith(v1.ConditionUnknown))
	whileReporting := func(l *lookup) { l.node = reports }
	slow := func(l *lookup) { l.ended = l.read.Time.Add(21 * s) }
	first, second := missAt(0), missAt(30*s)

	for name, tc := range map[string]struct {
		events []event
		misses int
		waited time.Duration
	}{
		"the first":                  {[]event{first}, 1, 0},
		"two that are apart":         {[]event{first, second}, 2, 30 * s},
		"two that are not":           {[]event{first, missAt(29 * s)}, 1, 29 * s},
		"after a slow read":          {[]event{missAt(0, slow), second}, 1, 10 * s},
		"a long gap adds a minute":   {[]event{first, missAt(time.Hour)}, 2, time.Minute},
		"a short gap with an error":  {[]event{first, anError, second}, 2, 30 * s},
		"a long gap with an error":   {[]event{first, anError, missAt(time.Hour)}, 2, 0},
		"a long gap after that":      {[]event{first, anError, second, missAt(time.Hour)}, 3, 90 * s},
		"while the API is blind":     {[]event{first, blindness, second}, 2, 0},
		"read during a report":       {[]event{missAt(0, whileReporting)}, 0, 0},
		"the kubelet reports by now": {[]event{updateAt(0, reports), first}, 0, 0},
		"it has fallen silent again": {[]event{updateAt(0, reports), first, updateAt(s, silent), second}, 1, 0},
		"a report starts again":      {[]event{first, second, aWitness, updateAt(40*s, reports)}, 0, 0},
		"so does a heartbeat alone":  {[]event{first, second, updateAt(40*s, beaten)}, 0, 0},
		"but only once":              {[]event{updateAt(0, beaten), first, second, updateAt(40*s, beaten)}, 2, 30 * s},
		"another update does not":    {[]event{first, second, updateAt(40*s, silent)}, 2, 30 * s},
	} {
		e := evidenceAfter(silent, tc.events...)
		if e.misses.n != tc.misses || e.waited != tc.waited || e.witnessed.n != 0 {
			t.Errorf("%s: got %d misses, %d of them witnessed, and %s; want %d, 0 and %s",
				name, e.misses.n, e.witnessed.n, e.waited, tc.misses, tc.waited)
		}
	}
}

func TestEvidenceCountsOneReadOnce(t *testing.T) {
	l := lookup{read: stampAt(0)}
	if count := (missCount{}).plus(l, 0).plus(l, 0); count.n != 1 {
		t.Errorf("one read counts as %d misses when they need no interval", count.n)
	}
}

func TestEvidenceOfAContradiction(t *testing.T) {
	silent, reports := nodeWith(v1.ConditionUnknown), nodeWith(v1.ConditionFalse)
	beats := withNewHeartbeat(nodeWith(v1.ConditionFalse))
	const m = time.Minute
	for name, tc := range map[string]struct {
		atFirstMiss *v1.Node
		events      []event
		want        bool
	}{
		"silence":                     {silent, []event{updateAt(time.Hour, silent)}, false},
		"a new heartbeat":             {reports, []event{updateAt(time.Second, beats)}, true},
		"a silent kubelet reports":    {silent, []event{updateAt(time.Second, reports)}, true},
		"reporting for under 6 min":   {reports, []event{updateAt(6*m-time.Second, reports)}, false},
		"reporting for 6 min":         {reports, []event{updateAt(m, reports), updateAt(6*m, silent)}, true},
		"silence within the 6 min":    {reports, []event{updateAt(m, silent), updateAt(time.Hour, silent)}, false},
		"silence after a heartbeat":   {reports, []event{updateAt(0, beats), updateAt(m, silent)}, true},
		"a heartbeat before the miss": {beats, []event{updateAt(time.Second, beats)}, false},
	} {
		if got := evidenceAfter(tc.atFirstMiss, tc.events...).contradicted; got != tc.want {
			t.Errorf("%s: got %t, want %t", name, got, tc.want)
		}
	}
}

func TestEvidenceThatNoSuccessorWasThere(t *testing.T) {
	for name, tc := range map[string]struct {
		search func(*lookup)
		want   bool
	}{
		"the search found none": {func(l *lookup) { l.searched = true }, true},
		"it failed":             {func(*lookup) {}, false},
		"it covered one scope":  {func(l *lookup) { l.searched, l.searchedOneScope = true, true }, false},
		"it found a namesake":   {func(l *lookup) { l.searched, l.namesakes = true, []*cloud.Server{{}} }, false},
	} {
		e := evidenceAfter(nodeWith(v1.ConditionUnknown), missAt(0, tc.search))
		if got := e.noSuccessorAtFirst; got != tc.want {
			t.Errorf("%s: got %t, want %t", name, got, tc.want)
		}
	}
}

func TestEvidenceThatAServerCameBack(t *testing.T) {
	inList := func(l *lookup) { l.direct = false }
	rejected := func(l *lookup) { l.finding = serverRejected }
	rebuilt := nodeWith(v1.ConditionUnknown)
	rebuilt.Status.NodeInfo.SystemUUID = anotherUUID

	twice := []event{missAt(0), missAt(time.Minute)}
	twiceInLists := []event{missAt(0, inList), missAt(time.Minute, inList)}
	asBefore := func(*situation) {}
	createdSince := func(s *situation) { s.lookup.server.Created = noon.Add(time.Second) }
	unlisted := func(s *situation) { s.lookup.listing = omitted }
	for name, tc := range map[string]struct {
		events []event
		hit    change
		want   bool
	}{
		"after two misses":            {twice, asBefore, true},
		"after one":                   {twice[:1], asBefore, false},
		"after rejections":            {[]event{missAt(0, rejected), missAt(time.Minute, rejected)}, asBefore, false},
		"as another machine":          {append(twice[:2:2], updateAt(time.Minute, rebuilt)), asBefore, false},
		"created since":               {twice, createdSince, false},
		"for a joining node":          {twice, uninitialized, false},
		"to the list":                 {twiceInLists, asBefore, true},
		"it has only left the list":   {twiceInLists, unlisted, false},
		"a direct read missed it too": {[]event{missAt(0), missAt(time.Minute, inList)}, unlisted, true},
	} {
		s := thirdMiss()
		s.lookup.finding, s.lookup.server = serverFound, serverWith("own", "", time.Time{})
		tc.hit(s)
		if got := evidenceAfter(s.node, tc.events...).cameBack(s.lookup); got != tc.want {
			t.Errorf("%s: got %t, want %t", name, got, tc.want)
		}
	}
}
