package instances

// This file searches for the successor of a server that is absent.

import "context"

// withSearch adds the search for a successor to a miss. That can take long, and a kubelet that reports
// meanwhile contradicts the miss.
func (e *engine) withSearch(ctx context.Context, en *entry, l lookup, s subject, r reading) lookup {
	if !l.finding.isAbsence() {
		return l
	}
	e.mu.Lock()
	l.nodeAtMiss = en.node
	e.mu.Unlock()

	if s.part == nil {
		return l
	}
	// The last kubelet ran on the terminated machine, so no successor has taken the Node over.
	if l.finding == serverTerminated && l.server.HasUUIDOf(s.node) && !s.takenOver {
		return l
	}
	// The misses themselves come first when the quota is short. A list costs no more for many nodes.
	reader := s.part.reader
	isBusy := l.direct && reader.Backlog() > busyBacklog
	l.staysDirect = isBusy && (s.isAbsent() || !s.part.reuses())
	if isBusy && s.isAbsent() && !s.takenOver {
		return l
	}

	// A Node that is about to go anyway must not wait for a search that hangs.
	if s.isConfirming {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, callWait)
		defer cancel()
	}

	// A successor may be in another scope. While few servers are missing, each can have its own search.
	// Of many, those that wait for long share the list of all servers.
	direct := s.takenOver || s.scope != "" && r.absent <= busyBacklog
	waitsLong := s.isAbsent() && !s.isConfirming
	s.absentSince = l.read.Time
	q := r.query(s.part, s)
	q.Scope = s.scope
	if waitsLong && s.scope != "" {
		q.Scope, q.Demand = "", r.absent
	}

	id, _ := reader.ParseID(s.node)
	namesakes, err := reader.Namesakes(ctx, q, id, direct)
	l.namesakes, l.searched = namesakes, err == nil
	l.searchedOneScope = !direct && q.Scope != ""
	return l
}
