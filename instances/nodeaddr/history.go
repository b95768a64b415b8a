package nodeaddr

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// placeTTL is how long an IP that has gone keeps its place.
const placeTTL = time.Hour

// History remembers the places of the IPs that one Node has lost, so that an API which omits an
// interface for a moment does not change the node's first IP for good. The zero value is ready to
// use. It is safe for concurrent use.
type History struct {
	mu   sync.Mutex
	uid  types.UID
	lost []lostIP // by index
}

type lostIP struct {
	place
	index int
	since time.Time
}

// Apply is [Policy.Apply], but an IP that comes back within an hour gets its place back. It
// logs to the logger of ctx.
func (h *History) Apply(
	ctx context.Context, p Policy, node *v1.Node, server []v1.NodeAddress,
) ([]v1.NodeAddress, error) {
	if node == nil {
		return p.Apply(node, server)
	}
	h.mu.Lock()
	defer h.mu.Unlock()

	if h.uid != node.UID {
		h.uid = node.UID
		h.lost = nil
	}
	h.lost = slices.DeleteFunc(h.lost, func(l lostIP) bool { return time.Since(l.since) >= placeTTL })

	// Mostly nothing has changed, and then the Node's addresses need not be parsed.
	if p.Order == BackendOrder || len(h.lost) == 0 && slices.Equal(node.Status.Addresses, server) {
		return p.apply(ctx, node, server, nil)
	}

	places := placesOf(node)
	for _, lost := range h.lost {
		if !hasIP(places, lost.ip) {
			places = slices.Insert(places, min(lost.index, len(places)), lost.place)
		}
	}
	addresses, err := p.apply(ctx, node, server, places)
	if len(addresses) > 0 {
		h.remember(places)
	}
	return addresses, err
}

// remember keeps an IP until the Node shows it again, since the controller's patch may fail.
func (h *History) remember(places []place) {
	var lost []lostIP
	for index, p := range places {
		if p.kept && !p.lost {
			continue
		}
		since := time.Now()
		if i := slices.IndexFunc(h.lost, func(l lostIP) bool { return l.ip == p.ip }); i >= 0 {
			since = h.lost[i].since
		}
		p.lost = true
		lost = append(lost, lostIP{place: p, index: index, since: since})
	}
	h.lost = lost
}

func hasIP(places []place, ip netip.Addr) bool {
	return slices.ContainsFunc(places, func(p place) bool { return p.ip == ip })
}
