package mapper

// A node's name has two forms, the whole and its first label, and two matchers try both. Kubernetes
// initializes one node at a time, so the two are read side by side. One after the other, a queue of
// joining nodes would take twice as long as with a plain adapter.

import "cmp"

// A readAhead is a direct read that runs beside the look-up's own.
type readAhead[S any] struct {
	done chan struct{}

	// These belong to the read's goroutine until done is closed.
	lookup     lookup[S]
	candidates page[S]
	err        error
}

// startAhead gives read a look-up of its own. If nobody waits for it, it ends at its deadline.
func (l *lookup[S]) startAhead(read func(*lookup[S]) (page[S], error)) *readAhead[S] {
	r := &readAhead[S]{done: make(chan struct{}), lookup: *l}
	r.lookup.byName = nil
	go func() {
		defer close(r.done)
		r.candidates, r.err = read(&r.lookup)
	}()
	return r
}

// await returns the result, and from then on counts the reads as the look-up's own.
func (l *lookup[S]) await(r *readAhead[S]) (page[S], error) {
	<-r.done
	l.ownList = cmp.Or(l.ownList, r.lookup.ownList)
	for name, named := range r.lookup.byName {
		l.keepByName(name, named)
	}
	return r.candidates, r.err
}
