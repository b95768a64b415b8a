package restapi

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"k8s.io/client-go/transport"
)

const (
	maxSecretSize = 64 << 10
	// keptValues is how many of a secret's values are taken out of errors. A reply can quote
	// the value that its request was sent with, which may have been rotated since.
	keptValues = 16
)

// A Secret is a token or a password, given as text or kept in a file. It is safe for concurrent use.
//
// A file is read again when its value is a minute old, or after a 401, so a rotated secret needs
// no restart. While the file is missing or empty, the last value stays in use.
type Secret struct {
	file transport.ResettableTokenSource // nil for a secret that was given as text

	mu     sync.Mutex
	values []string // the latest different values, with the current one last
}

// NewSecret returns the secret that is either value, or the one line in file. The other must be empty.
func NewSecret(value, file string) (*Secret, error) {
	switch {
	case value == "" && file == "":
		return nil, errors.New("the secret is missing; give it, or the path of a file that holds it")
	case value != "" && file != "":
		return nil, errors.New("a secret is given both as text and as a file; remove one")
	case value != "":
		return &Secret{values: []string{value}}, nil
	}

	// The path stays out of this error, in case the secret itself was given as the path.
	info, err := os.Stat(file)
	if err != nil {
		return nil, fmt.Errorf("the secret's file cannot be opened: %w; check its path, and that it is mounted",
			errors.Unwrap(err))
	}
	if !info.Mode().IsRegular() || info.Size() > maxSecretSize {
		return nil, fmt.Errorf("%s is not a file of at most %d KiB; name the file that holds only the secret",
			file, maxSecretSize>>10)
	}

	secret := &Secret{file: transport.NewCachedFileTokenSource(file)}
	value, err = secret.read()
	if err != nil {
		return nil, fmt.Errorf("%w; check that the file holds the secret, and can be read", err)
	}
	if value == "" || !utf8.ValidString(value) || strings.ContainsFunc(value, unicode.IsControl) {
		return nil, fmt.Errorf("%s is not one line of text; put only the secret in it, and save it as UTF-8", file)
	}

	secret.values = []string{value}
	return secret, nil
}

func (s *Secret) read() (string, error) {
	token, err := s.file.Token()
	if err != nil {
		return "", err
	}
	return strings.TrimSpace(strings.TrimPrefix(token.AccessToken, "\ufeff")), nil
}

// Value returns the secret as it is now. Call it for each request.
func (s *Secret) Value() string {
	s.mu.Lock()
	defer s.mu.Unlock()

	var current string
	if len(s.values) > 0 {
		current = s.values[len(s.values)-1]
	}
	if s.file == nil {
		return current
	}

	value, err := s.read()
	if err != nil || value == "" || value == current {
		return current
	}

	s.values = append(s.values, value)
	s.values = s.values[max(0, len(s.values)-keptValues):]
	return value
}

// expire makes the next call of Value read the file.
func (s *Secret) expire() {
	if s.file != nil {
		s.file.ResetTokenOlderThan(time.Now().Add(time.Nanosecond))
	}
}

// Classify is [Classify] for a request that was sent with this secret. It takes earlier values
// out of the text too. After a 401, the next request reads the file again.
func (s *Secret) Classify(response *http.Response, err error) error {
	if response != nil && response.StatusCode == http.StatusUnauthorized {
		s.expire()
	}

	s.mu.Lock()
	values := slices.Clone(s.values)
	s.mu.Unlock()

	// One value may contain another, so the longest goes first.
	slices.SortFunc(values, func(a, b string) int { return len(b) - len(a) })
	return classify(response, err, values)
}
