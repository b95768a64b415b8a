package fake

import (
	"strings"

	"github.com/instancekit/instancekit/providerid"
)

// ScaleSets is a cloud as a backend whose API lists by scale set: a [mapper.ListScoper]. As in such
// APIs a server's ID names its set, so "web.3" is in the set "web". An ID without a dot is in none,
// and only the list of all servers has it.
//
// [Backend.With] and [Backend.WithoutList] return the plain cloud. To add methods, embed a ScaleSets.
type ScaleSets struct{ *Backend }

// ListScope implements [mapper.ListScoper].
func (ScaleSets) ListScope(id providerid.ID) string { return scaleSetOf(id.Value()) }

func scaleSetOf(id string) string {
	if set, _, ok := strings.Cut(id, "."); ok {
		return set
	}
	return ""
}
