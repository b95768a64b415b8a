package nodegroup

import (
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// Source is the prefix of a discovery spec.
type Source string

// The sources of groups.
const (
	FromClusterAPI Source = "clusterapi"
	FromTags       Source = "tag"
)

// Spec selects groups. Its items must all hold; of several specs, one is enough.
type Spec struct {
	Source Source
	// Namespace and ClusterName, if set, narrow a spec for Cluster API.
	Namespace, ClusterName string

	equal   map[string]string
	present []string
}

// ParseSpec reads "clusterapi:key=value,..." or "tag:key=value,key,...".
//
// For Cluster API, the keys namespace and clusterName are reserved, and any other is a label
// of the group's object, not of its Nodes. For tags, a bare key means present, and keys and
// values may have colons. In both, "key=" means present and empty, and a spec without items
// selects everything.
func ParseSpec(text string) (Spec, error) {
	s, err := parseSpec(text)
	if err != nil {
		return Spec{}, fmt.Errorf("discovery spec %.120q: %w", text, err)
	}
	return s, nil
}

func parseSpec(text string) (Spec, error) {
	prefix, items, ok := strings.Cut(text, ":")
	s := Spec{Source: Source(strings.TrimSpace(prefix)), equal: map[string]string{}}
	switch {
	case !ok:
		return s, errors.New(`it has no colon; write "clusterapi:key=value,..." or "tag:key=value,..."`)
	case s.Source != FromClusterAPI && s.Source != FromTags:
		return s, fmt.Errorf(`the prefix %.40q is unknown; use "clusterapi:" or "tag:"`, prefix)
	case s.Source == FromClusterAPI && strings.Contains(items, ":"):
		return s, errors.New("it has a second colon; write each item as key=value, and each spec on its own")
	}

	for item := range strings.SplitSeq(items, ",") {
		if err := s.add(strings.TrimSpace(item)); err != nil {
			return s, err
		}
	}

	if s.Source == FromClusterAPI {
		s.Namespace, s.ClusterName = s.equal[namespaceKey], s.equal[clusterKey]
		delete(s.equal, namespaceKey)
		delete(s.equal, clusterKey)
	}
	return s, nil
}

const namespaceKey, clusterKey = "namespace", "clusterName"

func (s *Spec) add(item string) error {
	key, value, hasValue := strings.Cut(item, "=")
	key, value = strings.TrimSpace(key), strings.TrimSpace(value)
	earlier, repeated := s.equal[key]

	switch {
	case item == "":
		return nil
	case strings.HasPrefix(item, string(FromTags)+":") || strings.HasPrefix(item, string(FromClusterAPI)+":"):
		return fmt.Errorf("the item %.80q starts another spec; write each spec on its own", item)
	case key == "" || strings.Contains(value, "=") || (!hasValue && s.Source == FromClusterAPI):
		return fmt.Errorf(`the item %.80q needs a key and exactly one "="; `+
			`write key=value, with commas between items`, item)
	case !hasValue:
		s.present = append(s.present, key)
		return nil
	case repeated && earlier != value:
		return fmt.Errorf("%.80q cannot be both %.80q and %.80q, so nothing would match; give a spec for each",
			key, earlier, value)
	}

	s.equal[key] = value
	if s.Source == FromClusterAPI {
		return checkLabel(key, value)
	}
	return nil
}

func checkLabel(key, value string) error {
	var problems []string
	switch {
	case value == "" && (key == namespaceKey || key == clusterKey):
		return fmt.Errorf("%s is empty, which would select every one; give a name, or leave the item out", key)
	case key == namespaceKey:
		problems = validation.IsDNS1123Label(value)
	case key == clusterKey:
		problems = validation.IsDNS1123Subdomain(value)
	default:
		problems = append(validation.IsQualifiedName(key), validation.IsValidLabelValue(value)...)
	}
	if len(problems) > 0 {
		return fmt.Errorf("the item %.80q is not valid, so correct it: %s", key+"="+value, problems[0])
	}
	return nil
}

// Matches reports whether a server's tags, or an object's labels, have the spec's items. It
// leaves Namespace and ClusterName to the caller.
func (s Spec) Matches(labels map[string]string) bool {
	for key, want := range s.equal {
		if value, ok := labels[key]; !ok || value != want {
			return false
		}
	}
	for _, key := range s.present {
		if _, ok := labels[key]; !ok {
			return false
		}
	}
	return true
}
