package instances_test

// Which server a node is bound to, and when a search proves that there is none.

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
)

const (
	cloudUUID   = "11223344-5566-7788-99aa-bbccddeeff00"
	swappedUUID = "44332211-6655-8877-99aa-bbccddeeff00"
	otherUUID   = "0a0b0c0d-0e0f-4a4b-8c8d-010203040506"
)

// searchFor sets up a silent node that only this matcher can bind, and a witness.
func (w *world) searchFor(matcher mapper.Matcher) {
	w.options.Matchers = []mapper.Matcher{matcher}
	w.fleet("up", 1, "", ready)
	w.add(neverInitialized("paused", fake.NodeIP("10.0.0.5"), fake.SystemUUID(cloudUUID)))
}

func withOtherValues(s *fake.Server) {
	s.Addresses = internal("10.0.0.9")
	s.SystemUUID = otherUUID
}

func TestASearchWithNothingToCompareProvesNoAbsence(t *testing.T) {
	for _, matcher := range []mapper.Matcher{mapper.ByIP, mapper.BySystemUUID} {
		everyWay(t, string(matcher), func(w *world) {
			w.searchFor(matcher)
			w.cloud.Add(fake.Server{Name: "paused"})
			w.start()

			w.keptFor(10*time.Minute, "paused")
			w.decides(w.Node("paused"), instances.ReasonUnmatched, "backend")
		})
	}
}

func TestASearchProvesAbsenceOnlyIfEveryCandidateHasAValue(t *testing.T) {
	for _, matcher := range []mapper.Matcher{mapper.ByIP, mapper.BySystemUUID} {
		t.Run(string(matcher)+", one lacks it", func(t *testing.T) {
			withList(t, func(w *world) {
				w.searchFor(matcher)
				w.cloud.Update("up0", withOtherValues)
				w.strangers(1)
				w.start()

				w.keptFor(10*time.Minute, "paused")
				w.decides(w.Node("paused"), instances.ReasonUnmatched)
			})
		})
		t.Run(string(matcher)+", all have it", func(t *testing.T) {
			withList(t, func(w *world) {
				w.searchFor(matcher)
				w.cloud.Update("up0", withOtherValues)
				w.start()

				w.deletedWithin(aboutAMinute, "paused")
			})
		})
	}
}

// binds checks that a joining node gets this server.
func (w *world) binds(matcher mapper.Matcher, node *v1.Node, server fake.Server) {
	w.Helper()
	w.options.Matchers = []mapper.Matcher{matcher}
	w.cloud.Add(server)
	w.start()

	w.add(node)
	w.initializedWithin(serveLimit, node.Name, "fake://"+server.ID)
}

func TestNameAsIDTriesTheFirstLabelToo(t *testing.T) {
	allWays(t, func(w *world) {
		w.binds(mapper.ByNameAsID, newNode("vm-1.example.com"), fake.Server{ID: "vm-1", Name: "unrelated"})
	})
}

func TestNameAsIDPrefersTheWholeName(t *testing.T) {
	allWays(t, func(w *world) {
		w.cloud.Add(fake.Server{ID: "vm-1"})
		w.binds(mapper.ByNameAsID, newNode("vm-1.example.com"), fake.Server{ID: "vm-1.example.com"})
	})
}

func TestASystemUUIDMatchesInEitherByteOrder(t *testing.T) {
	allWays(t, func(w *world) {
		node := newNode("w", fake.SystemUUID(swappedUUID))
		w.binds(mapper.BySystemUUID, node, fake.Server{ID: "1", Name: "w", SystemUUID: cloudUUID})
	})
}

func TestAServersNameMayEndInADot(t *testing.T) {
	allWays(t, func(w *world) {
		w.binds(mapper.ByName, newNode("w1.corp.example"), fake.Server{ID: "1", Name: "w1.corp.example."})
	})
}

func TestANodeNamedByItsIPMatchesByIP(t *testing.T) {
	withList(t, func(w *world) {
		w.binds(mapper.ByIP, newNode("10.0.0.5"), fake.Server{ID: "1", Name: "w", Addresses: internal("10.0.0.5")})
	})
}

func TestAListDoesNotOverruleADirectReadThatShowedNamesakes(t *testing.T) {
	inWorld(t, cached, true, func(w *world) {
		w.cloud.Add(fake.Server{ID: "listed", Name: "w"}, fake.Server{ID: "omitted", Name: "w"})
		w.cloud.Inject(fake.Fault{ID: "omitted", Op: mapper.OpList, Blind: true})
		w.start()
		w.add(newNode("w"))
		w.after(time.Second)
		w.decides(w.Node("w"), instances.ReasonAmbiguousMatch)

		// Load balancer code keeps a list in the cache.
		for range 36 {
			w.after(5 * time.Second)
			_, err := w.ccm.Mapper().All(w.Context())
			must(w, err)
		}
		w.uninitialized("w")
		w.decides(w.Node("w"), instances.ReasonAmbiguousMatch)

		w.cloud.Remove("listed")
		w.initializedWithin(12*time.Minute, "w", "fake://omitted")
	})
}

func TestAServerThatReplacedRejectsIsNeverBound(t *testing.T) {
	allWays(t, func(w *world) {
		w.replaced = func(node *v1.Node, s fake.Server) bool { return s.Name != node.Name }
		w.cloud.Add(fake.Server{ID: "1", Name: "Worker"}, fake.Server{ID: "2", Name: "exact"})
		w.start()

		w.add(newNode("worker"), newNode("exact"))
		w.initializedWithin(serveLimit, "exact", "fake://2")
		w.after(5 * time.Minute)
		w.uninitialized("worker")
	})
}

func TestAReusedIDIsNoticedThoughTheListLacksTheUUID(t *testing.T) {
	withList(t, func(w *world) {
		w.replaced = func(node *v1.Node, s fake.Server) bool {
			return s.SystemUUID != "" && s.SystemUUID != node.Status.NodeInfo.SystemUUID
		}
		w.list = func(o mapper.ListOptions) ([]fake.Server, string, error) {
			page, next, err := w.cloud.List(w.Context(), o)
			for i := range page {
				page[i].SystemUUID = ""
			}
			return page, next, err
		}

		// With this many silent nodes, lists are cheaper than direct reads.
		stopped := w.fleet("off", 10, "")
		w.stopServers(stopped...)
		w.cloud.Add(fake.Server{Name: "reused", SystemUUID: cloudUUID})
		w.add(oldNode("reused", fake.SystemUUID(cloudUUID)))
		w.start()
		w.keptFor(time.Minute, "reused")

		w.cloud.Replace("reused", fake.Server{ID: "reused", SystemUUID: otherUUID})
		w.deletedWithin(12*time.Minute, "reused")
		w.kept(stopped...)
	})
}
