package mapper

import "github.com/instancekit/instancekit/internal/store"

// AllPages is for a LookupByName whose answer comes in pages. It calls page with the token
// "", then with each token that page returns, until that is "". The result is complete, or
// it is an error.
func AllPages[S any](page func(token string) (servers []S, next string, err error)) ([]S, error) {
	return store.AllPages(page)
}
