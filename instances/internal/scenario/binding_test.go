package scenario

// A provider ID can never be changed, so a joining node is bound only on proof.

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/instances"
	"github.com/instancekit/instancekit/mapper"
	"github.com/instancekit/instancekit/providerid"
)

func TestAStaleListBindsNoNodeToADeadServer(t *testing.T) {
	bothWays(t, func(w *world) {
		w.zone("b", 3)
		names := w.zone("a", 40)
		w.start()

		w.cloud.Inject(fake.Fault{Op: mapper.OpList, Stale: true, For: 2 * time.Minute})
		w.destroy(names...)
		for _, name := range names {
			w.must(w.Delete(name))
		}
		w.after(time.Minute)
		w.join("a", names...)
		w.within(3*time.Minute, initialized(names...))
	})
}

func TestOnlyAMatchByNameAloneNeedsADirectRead(t *testing.T) {
	for name, kubelet := range map[string]func(fake.Server) fake.NodeOption{
		"provider ID": func(s fake.Server) fake.NodeOption { return fake.ProviderID(providerID(s.ID)) },
		"system UUID": itsSystemUUID,
		"node IP":     itsNodeIP,
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(w *world) {
				w.start()
				names := numbered("joiner", 100)
				for i, name := range names {
					uuid := fmt.Sprintf("%s%04d", newUUID[:32], i)
					w.boot(name, kubelet(w.create(fake.Server{ID: newID(name), Name: name, SystemUUID: uuid})))
				}
				w.inTime(initialized(names...))
				if sent := len(w.cloud.Calls()); sent > 25 {
					w.Errorf("100 nodes took %d requests", sent)
				}
			})
		})
	}
}

func TestAServerWithAnotherSystemUUIDIsNeverBound(t *testing.T) {
	withAndWithoutList(t, func(w *world) {
		w.zone("a", 3)
		w.create(fake.Server{ID: "stranger", Name: "worker", SystemUUID: oldUUID})
		w.start()
		w.boot("worker", fake.SystemUUID(newUUID))
		w.stuckFor(time.Hour, "worker")
	})
}

func TestAPlaceholderDoesNotStandInTheWayOfBinding(t *testing.T) {
	bothWays(t, func(w *world) {
		w.create(fake.Server{ID: newID("worker"), Name: "worker", SystemUUID: newUUID})
		w.start()
		w.boot("worker", fake.SystemUUID("00000000-0000-0000-0000-000000000000"))
		w.inTime(initialized("worker"))
	})
}

func TestTheSystemUUIDPicksAmongNamesakes(t *testing.T) {
	withAndWithoutList(t, func(w *world) {
		w.create(fake.Server{ID: "another", Name: "worker", SystemUUID: oldUUID})
		w.create(fake.Server{ID: newID("worker"), Name: "worker", SystemUUID: newUUID})
		w.create(fake.Server{ID: "without", Name: "worker"})
		w.start()
		w.boot("worker", fake.SystemUUID(newUUID))
		w.inTime(initialized("worker"))
	})
}

func TestASystemUUIDNeedsNoOtherPartsAnswer(t *testing.T) {
	for name, order := range map[string]func([]instances.Part){
		"the broken part is last":  func([]instances.Part) {},
		"the broken part is first": slices.Reverse[[]instances.Part],
	} {
		t.Run(name, func(t *testing.T) {
			bothWays(t, func(w *world) {
				working := w.adapter()
				down := fake.New()
				down.Inject(fake.Fault{Err: errors.New("connection refused")})
				southIDs := providerid.MustCompile(providerid.Spec{Format: "south://{id}"})
				broken, err := instances.New(down, southIDs, w.options)
				w.must(err)

				parts := []instances.Part{working.Part("north"), broken.Part("south")}
				order(parts)
				combined, err := instances.Combine(parts...)
				w.must(err)
				w.serve(combined)

				w.create(fake.Server{ID: newID("worker"), Name: "worker", SystemUUID: newUUID})
				w.boot("worker", fake.SystemUUID(newUUID))
				w.inTime(initialized("worker"))

				// A name alone could also be that of a server in the broken part.
				w.join("a", "by-name")
				w.stuckFor(10*time.Minute, "by-name")
			})
		})
	}
}

func TestAReportingNodesServerIsNotGivenToAClone(t *testing.T) {
	for name, kubelet := range map[string]func(fake.Server) fake.NodeOption{
		"by its provider ID": func(s fake.Server) fake.NodeOption { return fake.ProviderID(providerID(s.ID)) },
		"by its IP":          itsNodeIP,
	} {
		t.Run(name, func(t *testing.T) {
			bothWays(t, func(w *world) {
				original := w.member(fake.Server{Name: "original", Zone: "a"})
				w.options.Matchers = []mapper.Matcher{mapper.ByName, mapper.ByIP}
				w.start()

				w.boot("clone", kubelet(original))
				w.stuckFor(time.Hour, "clone")
				w.hasReason("clone", instances.ReasonServerInUse)
				w.hasReason("original", instances.ReasonServerFound)
			})
		})
	}
}

func TestAServerInUseIsGivenToTheNodeOfItsName(t *testing.T) {
	bothWays(t, func(w *world) {
		server := w.create(fake.Server{ID: newID("worker"), Name: "worker", Zone: "a"})
		server.Name = "squatter"
		w.must(w.Add(nodeOf(server)))
		w.boot("squatter")
		w.start()

		w.boot("worker")
		w.inTime(initialized("worker"))
	})
}

func TestASilentNodesServerIsGivenToItsNewNode(t *testing.T) {
	bothWays(t, func(w *world) {
		server := w.create(fake.Server{ID: newID("after"), Name: "before", Zone: "a"})
		w.must(w.Add(nodeOf(server)))
		w.boot("before")
		w.start()

		// The host is renamed, and the cloud's name for it stays.
		w.silence("before")
		w.boot("after", fake.ProviderID(providerID(server.ID)))
		w.inTime(initialized("after"))
	})
}

func TestANodeThatOnlyAnotherMatcherWouldFindIsKept(t *testing.T) {
	const name = "a.lab.example"
	withAndWithoutList(t, func(w *world) {
		w.zone("b", 3)
		w.create(fake.Server{ID: "1", Name: "a", Zone: "b"})
		w.start()

		w.boot(name)
		w.stuckFor(15*time.Minute, name)
		w.messageNames(name, "shortName")
		w.silence(name)
		w.stuckFor(time.Hour, name)
		w.messageNames(name, "shortName")
	})
}
