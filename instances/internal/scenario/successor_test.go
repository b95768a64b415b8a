package scenario

// A server is re-created under its name. The old Node goes before the new kubelet can take it over.

import (
	"fmt"
	"testing"
	"time"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/mapper"
)

// bootAll starts the successors' kubelets, and checks that each gets a Node of its own.
func (w *world) bootAll(successors []fake.Server) {
	w.Helper()
	var names []string
	for _, s := range successors {
		w.boot(s.Name)
		names = append(names, s.Name)
	}
	w.inTime(initialized(names...))
	for _, s := range successors {
		w.within(loopPeriod, addressed(s.Name, s))
	}
}

func TestARecreatedServerGetsANewNode(t *testing.T) {
	for _, untilRecreated := range []time.Duration{0, 30 * time.Second, 55 * time.Second} {
		t.Run(fmt.Sprint("re-created after ", untilRecreated), func(t *testing.T) {
			withAndWithoutList(t, func(w *world) {
				name := w.zone("a", 3)[0]
				w.start()

				w.destroy(name)
				w.after(untilRecreated)
				successors := w.recreate("a", name)
				w.after(90*time.Second - untilRecreated)
				w.bootAll(successors)
			})
		})
	}
}

// With no node elsewhere, the successors are known to be new because an earlier search found none.
func TestARecreatedZoneGetsNewNodes(t *testing.T) {
	for name, elsewhere := range map[string]int{"beside another zone": 3, "as the whole cluster": 0} {
		t.Run(name, func(t *testing.T) {
			withAndWithoutList(t, func(w *world) {
				w.zone("b", elsewhere)
				workers := w.zone("a", 15)
				w.start()

				w.destroy(workers...)
				w.keptFor(5*time.Minute, workers...)
				successors := w.recreate("a", workers...)
				w.after(40 * time.Second)
				w.bootAll(successors)
			})
		})
	}
}

func TestSuccessorsAreKnownToBeNewByTheirCreationTime(t *testing.T) {
	withAndWithoutList(t, func(w *world) {
		names := w.zone("a", 3)
		w.start()

		w.destroy(names...)
		var successors []fake.Server
		for _, name := range names {
			successors = append(successors, w.create(fake.Server{ID: newID(name), Name: name, Created: time.Now()}))
		}
		w.after(90 * time.Second)
		w.bootAll(successors)
	})
}

func TestAnotherProjectWithTheSameNamesDeletesNothing(t *testing.T) {
	withAndWithoutList(t, func(w *world) {
		silent := w.member(fake.Server{Name: "silent", Zone: "a"})
		reporting := w.member(fake.Server{Name: "reporting", Zone: "a"})
		names := append(w.zone("a", 3), "silent", "reporting")
		w.start()

		for _, name := range names {
			w.cloud.Remove(oldID(name))
		}
		w.recreate("a", names...)
		w.silence("silent")
		w.keptFor(time.Hour, names...)
		w.within(0, addressed("silent", silent))
		w.within(0, addressed("reporting", reporting))
	})
}

func TestNotEveryNamesakeIsASuccessor(t *testing.T) {
	for name, addNamesake := range map[string]func(w *world, name string){
		"it is older than the Node": func(w *world, name string) {
			w.create(fake.Server{ID: "older", Name: name, Created: time.Now().Add(-24 * time.Hour)})
		},
		"it is terminated": func(w *world, name string) {
			w.create(fake.Server{ID: "ended", Name: name, State: mapper.StateTerminated})
		},
		"there are two": func(w *world, name string) {
			w.create(fake.Server{ID: "one", Name: name})
			w.create(fake.Server{ID: "two", Name: name})
		},
		"another Node has it": func(w *world, name string) {
			w.member(fake.Server{Name: "owner", Zone: "b", Aliases: []string{name}})
		},
	} {
		t.Run(name, func(t *testing.T) {
			bothWays(t, func(w *world) {
				w.zone("b", 3)
				names := w.zone("a", 2)
				addNamesake(w, names[0])
				w.start()
				w.hide("a")
				w.silence(names...)
				w.keptFor(withinHold, names...)
			})
		})
	}
}

func TestAMatchByNameDoesNotVouchForASuccessor(t *testing.T) {
	bothWays(t, func(w *world) {
		name := w.zone("a", 1)[0]
		w.start()

		// The credentials become those of another project, which has a joining node's name too.
		w.cloud.Inject(fake.Fault{Op: mapper.OpMetadata, Err: errAPI})
		w.hide("a")
		w.recreate("theirs", name)
		w.join("theirs", "joiner")
		w.silence(name)
		w.keptFor(4*time.Minute, name)
	})
}

// The miss and the namesake are the other project's, and the peer that is read next is ours.
func TestCredentialsThatAreCorrectedBetweenTwoReadsDeleteNothing(t *testing.T) {
	atEveryPhase(t, 25*time.Second, func(w *world, delay time.Duration) {
		w.backend = w.cloud.WithoutList()
		names := w.zone("a", 2)
		w.slowDown(time.Second)
		w.start()

		showOurs := w.hide("a")
		w.recreate("theirs", names...)
		w.silence(names[0])
		w.keptFor(2*time.Minute+delay, names...)
		showOurs()
		w.hide("theirs")
		w.keptFor(2*time.Minute, names...)
	})
}

func TestAFailingListDoesNotHideASuccessorWithALongName(t *testing.T) {
	run(t, func(w *world) {
		name := w.zone("a", 3)[0]
		w.options.Matchers = []mapper.Matcher{mapper.ByShortName}
		w.start()
		w.cloud.Inject(fake.Fault{Op: mapper.OpList, Err: errAPI})
		w.kill(name)
		w.create(fake.Server{ID: newID(name), Name: name + ".example.com"})
		w.within(2*loopPeriod, deleted(name))
	})
}
