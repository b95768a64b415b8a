// Package mutation has only a test, for "make mutate". It takes out each deletion and binding rule in
// turn, and confirms that the test which the rule names then fails. The test has a build tag, so that
// a change of the source does not fail an ordinary run.
package mutation
