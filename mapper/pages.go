package mapper

import "fmt"

// maxPages ends a list whose tokens never repeat and never run out.
const maxPages = 20_000

// AllPages is for a LookupByName whose answer comes in pages. It calls page with the token
// "", then with each token that page returns, until that is "". The result is complete, or
// it is an error.
func AllPages[S any](page func(token string) (servers []S, next string, err error)) ([]S, error) {
	var all []S
	seen := map[string]bool{}
	for token := ""; !seen[token] && len(seen) < maxPages; {
		seen[token] = true
		servers, next, err := page(token)
		if err != nil {
			return nil, err
		}
		all = append(all, servers...)
		if next == "" {
			return all, nil
		}
		token = next
	}
	const problem = "gave a page token that repeats or never ends, after %d pages of servers"
	return nil, bugError(fmt.Sprintf(problem, len(seen)))
}
