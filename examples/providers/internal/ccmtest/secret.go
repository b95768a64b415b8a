package ccmtest

import (
	"os"
	"path/filepath"
	"testing"
)

// SecretFile returns the path of a file with a secret, and a function that replaces the secret.
func SecretFile(t *testing.T, secret string) (path string, store func(string)) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "secret")
	store = func(secret string) {
		if err := os.WriteFile(path, []byte(secret), 0o600); err != nil {
			t.Error(err)
		}
	}
	store(secret)
	return path, store
}
