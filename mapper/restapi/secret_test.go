package restapi_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/instancekit/instancekit/mapper/restapi"
)

func write(t *testing.T, path, content string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func secretFile(t *testing.T, content string) (*restapi.Secret, string) {
	t.Helper()
	path := write(t, filepath.Join(t.TempDir(), "token"), content)
	secret, err := restapi.NewSecret("", path)
	if err != nil {
		t.Fatal(err)
	}
	return secret, path
}

func TestASecretFileAsPeopleSaveIt(t *testing.T) {
	for _, content := range []string{"hunter2", "hunter2\n", " hunter2\r\n\r\n", "\ufeffhunter2\r\n"} {
		if secret, _ := secretFile(t, content); secret.Value() != "hunter2" {
			t.Errorf("%q: got %q", content, secret.Value())
		}
	}
}

func TestBadSecrets(t *testing.T) {
	dir := t.TempDir()
	file := func(name, content string) string { return write(t, filepath.Join(dir, name), content) }

	for _, c := range []struct{ value, file, want string }{
		{"", "", "is missing"},
		{"hunter2", file("good", "hunter2"), "remove one"},
		{"", filepath.Join(dir, "hunter2"), "no such file"},
		{"", dir, "is not a file"},
		{"", file("blank", "\n"), "empty token"},
		{"", file("bom", "\ufeff"), "not one line"},
		{"", file("lines", "hunter2\nhunter3"), "not one line"},
		{"", file("utf16", "\xff\xfeh\x00"), "UTF-8"},
		{"", file("large", strings.Repeat("x", 1<<17)), "64 KiB"},
	} {
		_, err := restapi.NewSecret(c.value, c.file)
		if got := fmt.Sprint(err); !strings.Contains(got, c.want) || strings.Contains(got, "hunter") {
			t.Errorf("%s: got %s, want %s", c.file, got, c.want)
		}
	}
}

func TestARotatedSecretIsUsed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		secret, path := secretFile(t, "first")
		client := restapi.Client{Endpoint: "http://127.0.0.1", Secret: secret, Transport: reply{200, "", `"ECHO"`}}
		expect := func(want string) {
			t.Helper()
			if got, err := restapi.Get[string](t.Context(), client, nil); got != "Bearer "+want {
				t.Errorf("got %q, %v, want %s", got, err, want)
			}
		}
		refuse := func() {
			t.Helper()
			time.Sleep(time.Second)
			refusing := client
			refusing.Transport = reply{401, "", "ECHO"}
			_, err := restapi.Get[string](t.Context(), refusing, nil)
			if !strings.HasSuffix(fmt.Sprint(err), "Bearer [token]") {
				t.Errorf("got %v, want the token taken out", err)
			}
		}

		write(t, path, "second")
		expect("first")
		time.Sleep(time.Minute)
		expect("second")

		write(t, path, "third")
		refuse()
		expect("third")

		write(t, path, "")
		refuse()
		expect("third")
	})
}

func TestEarlierValuesStayOutOfErrors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		secret, path := secretFile(t, "hunter")
		write(t, path, "hunter2")
		time.Sleep(time.Minute)

		err := secret.Classify(&http.Response{StatusCode: 403}, errors.New("neither hunter nor "+secret.Value()))
		if got := err.Error(); got != "neither [token] nor [token]" || secret.Value() != "hunter2" {
			t.Errorf("got %s, with the value %s", got, secret.Value())
		}
	})
}
