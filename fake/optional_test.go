package fake_test

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/instancekit/instancekit/fake"
	"github.com/instancekit/instancekit/mapper"
)

func TestWithAddsOnlyTheMethodsThatAreSet(t *testing.T) {
	domain := func(node *v1.Node) string { return "rack of " + node.Name }
	replaced := func(node *v1.Node, server fake.Server) bool { return node.Name != server.Name }

	for name, methods := range map[string]fake.Methods{
		"none":          {},
		"FailureDomain": {FailureDomain: domain},
		"Replaced":      {Replaced: replaced},
		"both":          {FailureDomain: domain, Replaced: replaced},
	} {
		t.Run(name, func(t *testing.T) {
			backend, node := fake.New().With(methods), fake.Node("a")
			if _, lists := backend.(mapper.ServerLister[fake.Server]); !lists {
				t.Error("it has lost List")
			}

			namer, ok := backend.(mapper.FailureDomainer)
			if ok != (methods.FailureDomain != nil) || ok && namer.FailureDomain(node) != "rack of a" {
				t.Errorf("FailureDomain is wrong; it is there: %t", ok)
			}
			checker, ok := backend.(mapper.ReplacementChecker[fake.Server])
			if ok != (methods.Replaced != nil) || ok && !checker.Replaced(node, fake.Server{Name: "b"}) {
				t.Errorf("Replaced is wrong; it is there: %t", ok)
			}
		})
	}
}

func TestIdentityHasTheCreationTime(t *testing.T) {
	created := time.Date(2020, time.March, 1, 0, 0, 0, 0, time.UTC)
	if got := fake.New().Identify(fake.Server{ID: "1", Created: created}).Created; !got.Equal(created) {
		t.Errorf("got %s, want %s", got, created)
	}
}
