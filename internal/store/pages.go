package store

import (
	"fmt"

	"github.com/instancekit/instancekit/internal/request"
)

// maxTokens ends a list whose tokens never repeat and never run out.
const maxTokens = 20_000

// AllPages calls page with the token "", and then with each token that page returns, until that is "".
// The result is complete, or it is an error.
func AllPages[V any](page func(token string) (items []V, next string, err error)) ([]V, error) {
	var all []V
	seen := map[string]bool{}
	for token := ""; !seen[token] && len(seen) < maxTokens; {
		seen[token] = true
		items, next, err := page(token)
		if err != nil {
			return nil, err
		}
		all = append(all, items...)
		if next == "" {
			return all, nil
		}
		token = next
	}
	return nil, request.Bug(fmt.Sprintf("gave a page token that repeats or never ends, after %d pages", len(seen)))
}
