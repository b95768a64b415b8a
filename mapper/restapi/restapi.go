// Package restapi reads JSON from a cloud's HTTP API, and turns its replies into the errors
// that the mapper acts on.
package restapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/instancekit/instancekit/mapper"
)

const maxBody = 256 << 20

// Client is a cloud's API, for a backend without an SDK.
type Client struct {
	// Endpoint is the base URL.
	Endpoint string
	// Token is the credential. It never appears in an error.
	Token string
	// TokenHeader is the header that carries the token. The default is Authorization, with
	// "Bearer " before the token.
	TokenHeader string
	// Transport defaults to http.DefaultTransport.
	Transport http.RoundTripper
}

// Validate reports a missing token or an unusable endpoint, so that start-up can stop.
func (c Client) Validate() error {
	_, err := c.base()
	return err
}

func (c Client) base() (*url.URL, error) {
	base, err := url.Parse(c.Endpoint)
	if err != nil || base.Host == "" || (base.Scheme != "http" && base.Scheme != "https") || base.User != nil {
		return nil, errors.New("endpoint: it is not a plain URL; write it like https://api.example.com/v1")
	}
	if c.Token == "" || strings.ContainsFunc(c.Token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, errors.New("token: it is empty, or has a space or an unprintable character; copy it again")
	}
	return base, nil
}

// Get reads the JSON at a path below the endpoint. Each element of path is one segment, and
// is escaped. query may be nil. Its errors are those of [Classify].
//
// It follows no redirect, which would take the token elsewhere.
func Get[T any](ctx context.Context, c Client, query url.Values, path ...string) (T, error) {
	var zero T
	request, err := c.newRequest(ctx, query, path)
	if err != nil {
		return zero, err
	}

	client := http.Client{
		Transport:     c.Transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	response, err := client.Do(request)
	if err != nil {
		return zero, Classify(nil, err, c.Token)
	}
	defer response.Body.Close()

	value, err := decode[T](response)
	if err != nil {
		return zero, Classify(response, fmt.Errorf("GET %s: %w", request.URL, err), c.Token)
	}
	return *value, nil
}

func (c Client) newRequest(ctx context.Context, query url.Values, path []string) (*http.Request, error) {
	target, err := c.base()
	if err != nil {
		return nil, err
	}
	for _, segment := range path {
		if strings.Trim(segment, ".") == "" {
			return nil, fmt.Errorf("the path %q has an empty or dotted segment; check the IDs in the config", path)
		}
		target = target.JoinPath(url.PathEscape(segment))
	}
	target.RawQuery = query.Encode()

	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return nil, err
	}

	request.Header.Set("Accept", "application/json")
	if c.TokenHeader == "" {
		request.Header.Set("Authorization", "Bearer "+c.Token)
	} else {
		request.Header.Set(c.TokenHeader, c.Token)
	}
	return request, nil
}

// decode reads the JSON of a 200 response. Any other status is an error that quotes the body.
func decode[T any](response *http.Response) (*T, error) {
	body, err := io.ReadAll(io.LimitReader(response.Body, maxBody))
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", response.Status, body)
	}
	if err != nil {
		return nil, err
	}

	var value *T
	if err := json.Unmarshal(body, &value); err != nil {
		return nil, err
	}
	if value == nil {
		return nil, errors.New("the reply is null")
	}
	return value, nil
}

// Classify turns the error of an HTTP request, and its response if there was one, into the
// mapper's terms. It is for an SDK that gives both. A nil error stays nil.
//
// A 404 is [mapper.ErrNotFound], but only with a JSON body: a proxy's page says nothing about
// a server. A 429 is [mapper.Throttled], for as long as Retry-After or RateLimit-Reset says.
// The text is cut short, and token is taken out of it.
func Classify(response *http.Response, err error, token string) error {
	if err == nil {
		return nil
	}

	text := err.Error()
	if token != "" {
		text = strings.ReplaceAll(text, token, "[token]")
	}
	text = strings.Join(strings.Fields(fmt.Sprintf("%.500s", text)), " ")

	switch {
	case response == nil:
	case response.StatusCode == http.StatusNotFound && strings.Contains(response.Header.Get("Content-Type"), "json"):
		return &cleanError{text: text, err: errors.Join(mapper.ErrNotFound, err)}
	case response.StatusCode == http.StatusTooManyRequests:
		return mapper.Throttled(&cleanError{text: text, err: err}, retryAfter(response.Header))
	}
	return &cleanError{text: text, err: err}
}

// cleanError has no Unwrap, so that no logger can reach the text with the token.
type cleanError struct {
	text string
	err  error
}

func (e *cleanError) Error() string        { return e.text }
func (e *cleanError) Is(target error) bool { return errors.Is(e.err, target) }

// retryAfter returns how long the headers ask us to wait, or 0 if they do not say.
func retryAfter(header http.Header) time.Duration {
	for _, name := range []string{"Retry-After", "RateLimit-Reset"} {
		text := header.Get(name)
		if date, err := http.ParseTime(text); err == nil {
			return time.Until(date)
		}
		if n, err := strconv.ParseInt(text, 10, 40); err == nil {
			if n > 1e9 { // No wait is 30 years long, so this is a Unix time.
				return time.Until(time.Unix(n, 0))
			}
			return time.Duration(max(n, 0)) * time.Second
		}
	}
	return 0
}
