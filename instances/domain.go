package instances

// This file groups Nodes by what the API can lose sight of together.

import (
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
)

// A domainKey has either the name that the backend gave, or the other fields. An empty field is one
// that the Node does not say.
type domainKey struct {
	name string
	// scope is the identifying parts of the provider ID other than {id}, such as a project.
	scope        string
	region, zone string
}

// A placement is where the backend puts a Node: in a domain, and in a list.
type placement struct {
	domain domainKey
	scope  string
}

// placementOf runs the backend's code, so no lock may be held.
func placementOf(node *v1.Node, r route) placement {
	if r.part == nil {
		return placement{}
	}
	return placement{domain: domainOf(node, r), scope: r.part.reader.ScopeOf(r.id)}
}

func domainOf(node *v1.Node, r route) domainKey {
	if r.part.domainer == nil {
		return domainKey{
			scope:  r.id.Scope(),
			region: node.Labels[v1.LabelTopologyRegion],
			zone:   node.Labels[v1.LabelTopologyZone],
		}
	}

	// The empty key is the most cautious: such a Node may be in any domain.
	defer func() {
		if value := recover(); value != nil {
			klog.ErrorS(fmt.Errorf("%v", value), "The backend's FailureDomain panicked", "node", klog.KObj(node))
		}
	}()
	return domainKey{name: r.part.domainer.FailureDomain(node)}
}

// covers reports whether a Node with this key may in truth be in the other domain.
func (k domainKey) covers(other domainKey) bool {
	fits := func(ours, theirs string) bool { return ours == "" || ours == theirs }
	return k != other && fits(k.name, other.name) && fits(k.scope, other.scope) &&
		fits(k.region, other.region) && fits(k.zone, other.zone)
}

// String names the domain in a message, as in `zone "a" of region "north"`.
func (k domainKey) String() string {
	var words []string
	for _, field := range [][2]string{{"domain ", k.name}, {"zone ", k.zone}, {"region ", k.region}, {"", k.scope}} {
		if field[1] != "" {
			words = append(words, fmt.Sprintf("%s%q", field[0], field[1]))
		}
	}
	if len(words) == 0 {
		return "the cluster"
	}
	return strings.Join(words, " of ")
}

// A domain is the Nodes of one part that have the same key.
type domain struct {
	key     domainKey
	name    string // key.String()
	members entrySet
	// narrower holds the domains that this one covers, and wider those that cover it.
	narrower, wider map[*domain]struct{}
	view
	// cameBack is the Seq of the stamp at which a member's server last came back.
	cameBack uint64
}

func (p *part) enterDomain(en *entry, key domainKey) {
	d := p.domains[key]
	if d == nil {
		d = &domain{
			key:      key,
			name:     key.String(),
			members:  entrySet{},
			narrower: map[*domain]struct{}{},
			wider:    map[*domain]struct{}{},
		}
		for _, other := range p.domains {
			link(d, other)
			link(other, d)
		}
		p.domains[key] = d
	}
	d.members.set(en, true)
	d.changed()
	p.whole.changed()
	en.domain = d
}

func link(wide, narrow *domain) {
	if wide.key.covers(narrow.key) {
		wide.narrower[narrow] = struct{}{}
		narrow.wider[wide] = struct{}{}
	}
}

func (p *part) leaveDomain(en *entry) {
	d := en.domain
	en.domain = nil
	d.members.set(en, false)
	d.changed()
	p.whole.changed()
	if len(d.members) > 0 {
		return
	}

	delete(p.domains, d.key)
	for other := range d.narrower {
		delete(other.wider, d)
	}
	for other := range d.wider {
		delete(other.narrower, d)
	}
}
