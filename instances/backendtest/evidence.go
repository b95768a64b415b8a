package backendtest

// The rules about the optional evidence that tells one machine from another. A backend that gives
// none passes them.

import (
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/instancekit/instancekit/mapper"
)

// clockSkew is how far the cloud's clock may be from ours. A wrong time zone is off by more.
const clockSkew = 5 * time.Minute

func (s *suite[S]) creationTime() error {
	earliest := time.Now().Add(-clockSkew)
	m, err := s.create(s.name)
	if err != nil {
		return err
	}
	latest := time.Now().Add(clockSkew)

	server, err := s.find(m.id)
	if err != nil {
		return err
	}
	created := s.backend.Identify(server).Created
	if created.IsZero() {
		return nil
	}
	if created.Before(earliest) || created.After(latest) {
		return fmt.Errorf("the server %s was created just before %s, and Identity.Created is %s; "+
			"check the field and its time zone", m.id, time.Now().Format(time.RFC3339), created.Format(time.RFC3339))
	}
	if err := s.keepsCreationTime(m, created); err != nil || s.harness.Stop == nil || s.harness.Start == nil {
		return err
	}

	if err := s.stop(m); err != nil {
		return err
	}
	if err := s.start(m); err != nil {
		return err
	}
	if err := s.keepsCreationTime(m, created); err != nil {
		return fmt.Errorf("after a restart: %w; give the time of creation, and not that of the last start", err)
	}
	return nil
}

func (s *suite[S]) keepsCreationTime(m machine, created time.Time) error {
	return s.eventually(func() error {
		return s.eachView(m, func(server S) error {
			if got := s.backend.Identify(server).Created; !got.Equal(created) {
				return fatal{fmt.Errorf("it has the Identity.Created %s, and the first read had %s", got, created)}
			}
			return nil
		})
	})
}

func (s *suite[S]) systemUUIDs() error {
	machines, err := s.createAll(s.name+"a", s.name+"b")
	if err != nil {
		return err
	}

	uuids := make([]string, len(machines))
	for i, m := range machines {
		server, err := s.find(m.id)
		if err != nil {
			return err
		}
		uuids[i] = s.backend.Identify(server).SystemUUID

		ours, kubelets := canonicalUUID(uuids[i]), canonicalUUID(m.node.Status.NodeInfo.SystemUUID)
		if ours != "" && kubelets != "" && ours != kubelets {
			return fmt.Errorf("the server %s has the system UUID %q, and its Node has %q; in doubt, give none",
				m.id, uuids[i], m.node.Status.NodeInfo.SystemUUID)
		}
	}

	if first := canonicalUUID(uuids[0]); first != "" && first == canonicalUUID(uuids[1]) {
		return fmt.Errorf("two servers have the system UUID %q; give each its own, or none", uuids[0])
	}
	return nil
}

// canonicalUUID is the same for both byte orders that firmware uses, and empty for its placeholders.
func canonicalUUID(uuid string) string {
	digits := strings.ToLower(strings.ReplaceAll(uuid, "-", ""))
	if strings.Trim(digits, "0") == "" || strings.Trim(digits, "f") == "" {
		return ""
	}

	swapped, err := hex.DecodeString(digits)
	if err != nil || len(swapped) != 16 {
		return digits
	}
	for _, group := range [][]byte{swapped[0:4], swapped[4:6], swapped[6:8]} {
		slices.Reverse(group)
	}
	return min(digits, hex.EncodeToString(swapped))
}

func (s *suite[S]) failureDomains() error {
	domainer, ok := s.backend.(mapper.FailureDomainer)
	if !ok {
		return nil
	}
	m, err := s.create(s.name)
	if err != nil {
		return err
	}
	record, err := s.recordByID(m.id, m.boundNode())
	if err != nil {
		return err
	}

	initialized := m.boundNode()
	initialized.Labels = labels.Merge(initialized.Labels, labels.Merge(record.Metadata.Labels, labels.Set{
		v1.LabelTopologyRegion:     record.Metadata.Region,
		v1.LabelTopologyZone:       record.Metadata.Zone,
		v1.LabelInstanceTypeStable: record.Metadata.Type,
	}))
	withoutLabels := plainNode(m.name)
	withoutLabels.Spec.ProviderID = m.id.String()

	for _, c := range []struct {
		what string
		node *v1.Node
	}{
		{"an initialized Node", initialized},
		{"a Node without labels", withoutLabels},
		{"a Node without labels or a provider ID", plainNode(m.name)},
	} {
		if err := hasOneDomain(domainer, c.node); err != nil {
			return fmt.Errorf("the method FailureDomain, for %s: %w", c.what, err)
		}
	}
	return nil
}

func hasOneDomain(domainer mapper.FailureDomainer, original *v1.Node) error {
	// So many calls show an answer that depends on the order of a map.
	const calls = 100

	node := original.DeepCopy()
	domains, err := guarded(callLimit, func() (domains []string, _ error) {
		for range calls {
			domains = append(domains, domainer.FailureDomain(node))
		}
		return slices.Compact(domains), nil
	})
	if err != nil {
		return err
	}
	if len(domains) > 1 {
		return fmt.Errorf("it says %q and then %q; go by the Node alone", domains[0], domains[1])
	}
	return differs("it changed the Node", original, node)
}
