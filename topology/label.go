package topology

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

const valueRule = `use at most 63 letters, digits, "-", "_" and ".", with a letter or digit at each end`

// LabelValue returns s if it is a valid label value, and otherwise a repaired one:
// the runs of ASCII letters, digits, "." and "_" joined by dashes and cut to 54
// characters, then a dash and eight hex digits of the SHA-256 of s, so that different
// values stay apart. The result for a given s never changes between releases.
func LabelValue(s string) string {
	if validValue(s) {
		return s
	}

	sum := sha256.Sum256([]byte(s))
	suffix := hex.EncodeToString(sum[:4])

	words := strings.FieldsFunc(s, func(r rune) bool { return !isAlphanumeric(r) && r != '.' && r != '_' })
	stem := strings.Trim(strings.Join(words, "-"), "-_.")
	stem = strings.TrimRight(stem[:min(len(stem), 54)], "-_.")
	if stem == "" {
		return suffix
	}
	return stem + "-" + suffix
}

// Labels returns a copy of labels with repaired values, and the sorted keys that it
// dropped: invalid ones, and those under kubernetes.io or k8s.io, which the node
// controller refuses from a cloud provider.
func Labels(labels map[string]string) (usable map[string]string, dropped []string) {
	for key, value := range labels {
		if len(validation.IsQualifiedName(key)) > 0 || reserved(key) {
			dropped = append(dropped, key)
			continue
		}
		if usable == nil {
			usable = make(map[string]string, len(labels))
		}
		usable[key] = LabelValue(value)
	}
	slices.Sort(dropped)
	return usable, dropped
}

func reserved(key string) bool {
	domain, _, ok := strings.Cut("."+key, "/")
	return ok && (strings.HasSuffix(domain, ".kubernetes.io") || strings.HasSuffix(domain, ".k8s.io"))
}

// validValue is validation.IsValidLabelValue, fixed here because repaired values must
// not change with the Kubernetes version. A fuzz test checks that the two agree.
func validValue(s string) bool {
	for i, r := range s {
		inner := i > 0 && i < len(s)-1 && (r == '-' || r == '_' || r == '.')
		if !inner && !isAlphanumeric(r) {
			return false
		}
	}
	return len(s) <= 63
}

func isLetter(r rune) bool       { return ('a' <= r && r <= 'z') || ('A' <= r && r <= 'Z') }
func isAlphanumeric(r rune) bool { return isLetter(r) || ('0' <= r && r <= '9') }
