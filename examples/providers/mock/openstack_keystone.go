package mock

import (
	"encoding/json"
	"fmt"
	"net/http"
	"time"
)

// What Keystone knows. Each user, project and domain has its name with "id-" before it as its ID.
// The password and the application credential's secret are [Token], which is a valid token too.
const (
	OpenStackRegion        = "RegionOne"
	OpenStackUser          = "ccm"
	OpenStackUserDomain    = "users"
	OpenStackProject       = "prod"
	OpenStackProjectDomain = "projects"
	OpenStackCredentialID  = "credential-1"
	OpenStackTrustID       = "trust-1"
)

const tokenLifetime = time.Hour

// Rotate makes secret the only password or credential secret that is accepted, and ends every token.
func (a *OpenStackAPI) Rotate(secret string) {
	a.mu.Lock()
	defer a.mu.Unlock()

	a.secret = secret
	for token := range a.tokens {
		a.tokens[token] = time.Time{}
	}
}

func (a *OpenStackAPI) hasToken(r *http.Request) bool {
	token := r.Header.Get("X-Auth-Token")
	return token == a.secret || time.Now().Before(a.tokens[token])
}

type keystoneName struct{ ID, Name string }

func (n keystoneName) is(name string) bool { return n.ID == "id-"+name || n.Name == name }

// A keystoneRef names a user or a project: by its ID, or by its name within a domain.
type keystoneRef struct {
	ID, Name string
	Domain   keystoneName
}

func (r keystoneRef) is(name, domain string) bool {
	return r.ID == "id-"+name || r.Name == name && r.Domain.is(domain)
}

type keystoneLogin struct {
	Identity struct {
		Password struct {
			User struct {
				keystoneRef
				Password string
			}
		}
		Credential struct{ ID, Secret string } `json:"application_credential"`
		Token      struct{ ID string }
	}
	Scope *struct {
		Project keystoneRef
		Trust   struct{ ID string } `json:"OS-TRUST:trust"`
	}
}

func (l keystoneLogin) accepted(secret string) bool {
	if credential := l.Identity.Credential; credential.ID != "" {
		return credential.ID == OpenStackCredentialID && credential.Secret == secret && l.Scope == nil
	}

	user := l.Identity.Password.User
	isUser := user.is(OpenStackUser, OpenStackUserDomain) && user.Password == secret || l.Identity.Token.ID == secret
	if !isUser || l.Scope == nil {
		return false
	}
	return l.Scope.Project.is(OpenStackProject, OpenStackProjectDomain) || l.Scope.Trust.ID == OpenStackTrustID
}

func (a *OpenStackAPI) newKeystone() *Service {
	refuse := func(w http.ResponseWriter, r *http.Request, status int) {
		reply(w, status, object{"error": object{"code": status, "message": refusal(w, r, status)}})
	}
	keystone := newService(&a.mu, func(*http.Request) bool { return true }, refuse)

	keystone.mux.HandleFunc("POST /identity/v3/auth/tokens", func(w http.ResponseWriter, r *http.Request) {
		var body struct{ Auth keystoneLogin }
		if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
			refuse(w, r, http.StatusBadRequest)
			return
		}
		if !body.Auth.accepted(a.secret) {
			sent := body.Auth.Identity.Password.User.Password + body.Auth.Identity.Credential.Secret
			sent += body.Auth.Identity.Token.ID
			fault := object{"code": http.StatusUnauthorized, "message": "Unauthorized: " + sent}
			reply(w, http.StatusUnauthorized, object{"error": fault})
			return
		}

		// Each token contains Token, so that one search finds a leak of either.
		token := fmt.Sprintf("%s-%d", Token, len(a.tokens))
		a.tokens[token] = time.Now().Add(tokenLifetime)
		replyWithToken(w, r, http.StatusCreated, token)
	})

	keystone.mux.HandleFunc("GET /identity/v3/auth/tokens", func(w http.ResponseWriter, r *http.Request) {
		if !a.hasToken(r) {
			refuse(w, r, http.StatusUnauthorized)
			return
		}
		replyWithToken(w, r, http.StatusOK, r.Header.Get("X-Subject-Token"))
	})
	return keystone
}

func replyWithToken(w http.ResponseWriter, r *http.Request, status int, token string) {
	w.Header().Set("X-Subject-Token", token)
	reply(w, status, object{"token": object{
		"expires_at": time.Now().Add(tokenLifetime).UTC().Format("2006-01-02T15:04:05.000000Z"),
		"catalog": []object{
			catalogEntry(r, "compute", "/compute/v2.1"),
			catalogEntry(r, "network", "/network"),
		},
	}})
}

// catalogEntry has working public and internal endpoints in our region. They follow one of another
// region, where nothing is served.
func catalogEntry(r *http.Request, kind, path string) object {
	return object{"type": kind, "endpoints": []object{
		{"interface": "public", "region": "RegionTwo", "url": origin(r) + "/elsewhere"},
		{"interface": "public", "region": OpenStackRegion, "url": origin(r) + path},
		{"interface": "internal", "region": OpenStackRegion, "url": origin(r) + path},
	}}
}
