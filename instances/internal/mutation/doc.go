// Package mutation has only a test. It takes out each deletion and binding rule in turn, and
// confirms that another test then fails.
package mutation
