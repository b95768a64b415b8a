package scenario

// A server is found under the Node's provider ID. Is it still the Node's machine?

import (
	"context"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/mapper"
)

// comparesNames is the Replaced of a cloud whose IDs get reused.
var comparesNames = fake.Methods{Replaced: func(node *v1.Node, s fake.Server) bool { return node.Name != s.Name }}

func (w *world) rename(name string) {
	w.cloud.Update(oldID(name), func(s *fake.Server) { s.Name = "renamed-" + name })
}

func TestAReusedIDIsToldByItsSystemUUID(t *testing.T) {
	for name, methods := range map[string]fake.Methods{"without Replaced": {}, "with Replaced": comparesNames} {
		t.Run(name, func(t *testing.T) {
			bothWays(t, func(w *world) {
				w.zone("a", 3)
				w.member(fake.Server{Name: "worker", Zone: "a", SystemUUID: oldUUID})
				w.backend = w.cloud.With(methods)
				w.start()

				w.create(fake.Server{ID: oldID("worker"), Name: "stranger", Zone: "a", SystemUUID: newUUID})
				w.silence("worker")
				w.inTime(deleted("worker"))
			})
		})
	}
}

func TestOtherSpellingsAndPlaceholdersAreNoOtherSystemUUID(t *testing.T) {
	for name, reported := range map[string]string{
		"upper case":    strings.ToUpper(oldUUID),
		"swapped bytes": "44454c4c-4200-1035-8052-b4c04f564433",
		"all zeros":     "00000000-0000-0000-0000-000000000000",
		"all ones":      "ffffffff-ffff-ffff-ffff-ffffffffffff",
	} {
		t.Run(name, func(t *testing.T) {
			bothWays(t, func(w *world) {
				w.zone("a", 3)
				w.member(fake.Server{Name: "worker", Zone: "a", SystemUUID: oldUUID}, fake.SystemUUID(reported))
				w.start()
				w.powerOff("worker")
				w.inTime(tainted("worker"))
				w.keptFor(pastHold, "worker")
			})
		})
	}
}

func TestARenamedServerOutlastsAReboot(t *testing.T) {
	for _, untilReboot := range []time.Duration{0, 2 * sweepPeriod} {
		t.Run("after "+untilReboot.String(), func(t *testing.T) {
			bothWays(t, func(w *world) {
				name := w.zone("a", 3)[0]
				w.backend = w.cloud.With(comparesNames)
				w.start()

				w.rename(name)
				w.after(untilReboot)
				w.silence(name)
				w.keptFor(3*time.Minute, name)
				w.resume(name)
				w.keptFor(pastHold, name)
			})
		})
	}
}

func TestReplacedAloneDeletesAfterTheHold(t *testing.T) {
	bothWays(t, func(w *world) {
		name := w.zone("a", 3)[0]
		w.backend = w.cloud.With(comparesNames)
		w.start()
		w.rename(name)
		w.silence(name)
		w.held(name)
	})
}

func TestAnotherAccountWithTheSameIDsDeletesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		methods    fake.Methods
		ours, them string // what the system UUIDs start with
	}{
		"Replaced rejects all":    {methods: comparesNames},
		"all system UUIDs differ": {ours: oldUUID[:31], them: newUUID[:31]},
	} {
		t.Run(name, func(t *testing.T) {
			bothWays(t, func(w *world) {
				uuid := func(start, name string) string {
					if start == "" {
						return ""
					}
					return start + name
				}
				names := numbered("a", 5)
				for _, name := range names {
					w.member(fake.Server{Name: name, Zone: "a", SystemUUID: uuid(c.ours, name)})
				}
				w.backend = w.cloud.With(c.methods)
				w.start()

				for _, name := range names {
					w.create(fake.Server{ID: oldID(name), Name: "their-" + name, SystemUUID: uuid(c.them, name)})
				}
				w.silence(names[0])
				w.keptFor(time.Hour, names...)
			})
		})
	}
}

func TestAKubeletWithTheServersSystemUUIDOverrulesReplaced(t *testing.T) {
	bothWays(t, func(w *world) {
		w.zone("a", 3)
		w.member(fake.Server{Name: "worker", Zone: "a", SystemUUID: oldUUID})
		w.backend = w.cloud.With(fake.Methods{Replaced: func(node *v1.Node, s fake.Server) bool {
			return s.Created.After(node.CreationTimestamp.Time)
		}})
		w.start()

		w.destroy("worker")
		rebuilt := w.create(fake.Server{
			ID: oldID("worker"), Name: "worker", Zone: "a", SystemUUID: newUUID, Created: time.Now(),
		})
		w.after(40 * time.Second)
		w.boot("worker", fake.SystemUUID(newUUID))
		w.within(sweepPeriod, addressed("worker", rebuilt))
	})
}

// thinLister is a cloud whose lists have no system UUIDs.
type thinLister struct{ *fake.Backend }

func (l thinLister) List(ctx context.Context, o mapper.ListOptions) ([]fake.Server, string, error) {
	page, next, err := l.Backend.List(ctx, o)
	for i := range page {
		page[i].SystemUUID = ""
	}
	return page, next, err
}

func TestAListWithoutUUIDsDoesNotVouchForAnotherAccount(t *testing.T) {
	for name, replaced := range map[string]int{"all IDs are reused": 100, "only the silent nodes' are": 10} {
		t.Run(name, func(t *testing.T) {
			run(t, func(w *world) {
				names := numbered("a", 100)
				for _, name := range names {
					w.member(fake.Server{Name: name, Zone: "a", SystemUUID: oldUUID[:31] + name})
				}
				w.backend = thinLister{w.cloud}
				w.options.MaxStaleness = loopPeriod
				w.start()

				for _, name := range names[:replaced] {
					w.create(fake.Server{ID: oldID(name), Name: "their-" + name, SystemUUID: newUUID[:31] + name})
				}
				w.silence(names[:10]...)
				// Nodes that are not Ready are polled, and so are often read from the list.
				for _, name := range names[10:] {
					w.must(w.UpdateStatus(name, fake.Ready(v1.ConditionFalse)))
				}
				if replaced == len(names) {
					w.keptFor(pastHold, names...)
				} else {
					w.inTime(deleted(names[:10]...))
				}
			})
		})
	}
}

func TestAListWithoutUUIDsDoesNotOverruleADirectRead(t *testing.T) {
	run(t, func(w *world) {
		w.zone("a", 20)
		w.backend = thinLister{w.cloud}
		adapter := w.adapter()
		w.serve(adapter)
		w.create(fake.Server{ID: "reused", Name: "stranger", SystemUUID: newUUID})
		w.boot("joiner", fake.ProviderID(providerID("reused")), fake.SystemUUID(oldUUID))
		w.after(loopPeriod)

		w.cloud.Inject(fake.Fault{Op: mapper.OpLookupByID, Err: errAPI})
		for range 20 {
			adapter.Mapper().Invalidate()
			_, err := adapter.Mapper().All(w.Context())
			w.must(err)
			w.stuckFor(loopPeriod, "joiner")
		}
	})
}
