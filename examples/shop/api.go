package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"gorm.io/gorm"

	"github.com/snowshard/snowshard/idgen"
)

type api struct {
	store *store
	log   *slog.Logger
}

func (a api) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /users", handle(a.log, http.StatusCreated, a.createUser))
	mux.Handle("GET /users/{id}", handle(a.log, http.StatusOK, a.user))
	mux.Handle("GET /users", handle(a.log, http.StatusOK, a.userByEmail))
	mux.Handle("POST /users/{id}/wallet", handle(a.log, http.StatusOK, a.deposit))
	mux.Handle("POST /carts", handle(a.log, http.StatusCreated, a.createCart))
	mux.Handle("POST /users/{id}/carts", handle(a.log, http.StatusOK, a.claimCart))
	mux.Handle("GET /users/{id}/carts", handle(a.log, http.StatusOK, a.carts))
	mux.Handle("POST /users/{id}/orders", handle(a.log, http.StatusCreated, a.placeOrder))
	mux.Handle("GET /users/{id}/orders", handle(a.log, http.StatusOK, a.orders))
	mux.Handle("GET /orders/{id}", handle(a.log, http.StatusOK, a.order))
	mux.Handle("GET /reports/{month}", handle(a.log, http.StatusOK, a.report))
	mux.HandleFunc("GET /ready", func(w http.ResponseWriter, r *http.Request) {
		if err := a.store.cluster.Ready(r.Context()); err != nil {
			a.log.Warn("not ready", "error", err)
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	return http.MaxBytesHandler(mux, 1<<20)
}

func (a api) createUser(r *http.Request) (User, error) {
	var body struct{ Email, Name string }
	if err := decode(r, &body); err != nil {
		return User{}, err
	}
	if !fits(body.Email, 100) || !fits(body.Name, 100) {
		return User{}, badRequest("email and name must have 1 to 100 bytes")
	}
	return a.store.createUser(r.Context(), strings.ToLower(body.Email), body.Name)
}

func (a api) userByEmail(r *http.Request) (User, error) {
	return a.store.userByEmail(r.Context(), strings.ToLower(r.FormValue("email")))
}

func (a api) deposit(r *http.Request) (Wallet, error) {
	var body struct{ Cents int64 }
	user, err := parseID(r.PathValue("id"))
	if err := cmp.Or(err, decode(r, &body)); err != nil {
		return Wallet{}, err
	}
	if body.Cents < 1 || body.Cents > 1e9 {
		return Wallet{}, badRequest("cents must be 1 to 1000000000")
	}
	return a.store.deposit(r.Context(), user, body.Cents)
}

func (a api) createCart(r *http.Request) (Cart, error) {
	var body struct{ Product string }
	if err := decode(r, &body); err != nil {
		return Cart{}, err
	}
	if !fits(body.Product, 100) {
		return Cart{}, badRequest("product must have 1 to 100 bytes")
	}
	return a.store.createCart(r.Context(), body.Product)
}

func (a api) claimCart(r *http.Request) ([]Cart, error) {
	var body struct{ Guest string }
	user, err := parseID(r.PathValue("id"))
	if err := cmp.Or(err, decode(r, &body)); err != nil {
		return nil, err
	}
	if !strings.HasPrefix(body.Guest, guestPrefix) {
		return nil, badRequest("guest must be the owner of a new cart")
	}
	return a.store.claimCart(r.Context(), user, body.Guest)
}

func (a api) carts(r *http.Request) ([]Cart, error) {
	user, err := parseID(r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	return a.store.carts(r.Context(), user)
}

func (a api) user(r *http.Request) (User, error) {
	id, err := parseID(r.PathValue("id"))
	if err != nil {
		return User{}, err
	}
	return a.store.user(r.Context(), id)
}

func (a api) placeOrder(r *http.Request) (Order, error) {
	var body struct {
		Items []struct {
			Product         string
			Quantity, Cents int64
		}
		Tags []string
	}
	user, err := parseID(r.PathValue("id"))
	if err := cmp.Or(err, decode(r, &body)); err != nil {
		return Order{}, err
	}
	if len(body.Items) == 0 || len(body.Items) > 100 {
		return Order{}, badRequest("an order has 1 to 100 items")
	}
	var items []Item
	for _, in := range body.Items {
		if !fits(in.Product, 100) || in.Quantity < 1 || in.Quantity > 1000 || in.Cents < 1 || in.Cents > 1e9 {
			return Order{}, badRequest("an item needs a product of 1 to 100 bytes, a quantity of 1 to 1000, and cents of 1 to 1000000000")
		}
		items = append(items, Item{Product: in.Product, Quantity: in.Quantity, Cents: in.Cents})
	}
	tags := []Tag{}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(body.Tags))) {
		if !tagName.MatchString(name) || len(body.Tags) > 10 {
			return Order{}, badRequest("an order has up to 10 tags, each of 1 to 30 lower-case letters")
		}
		tags = append(tags, Tag{name})
	}
	return a.store.placeOrder(r.Context(), user, items, tags)
}

func (a api) order(r *http.Request) (Order, error) {
	id, err := parseID(r.PathValue("id"))
	if err != nil {
		return Order{}, err
	}
	return a.store.order(r.Context(), id)
}

func (a api) orders(r *http.Request) (Page, error) {
	user, userErr := parseID(r.PathValue("id"))
	before, beforeErr := parseID(cmp.Or(r.FormValue("before"), "0"))
	if err := cmp.Or(userErr, beforeErr); err != nil {
		return Page{}, err
	}
	limit, err := strconv.Atoi(cmp.Or(r.FormValue("limit"), "20"))
	if err != nil || limit < 1 || limit > 100 {
		return Page{}, badRequest("limit must be 1 to 100")
	}
	return a.store.orders(r.Context(), user, before, limit)
}

func (a api) report(r *http.Request) (Report, error) {
	month, err := time.Parse("2006-01", r.PathValue("month"))
	if err != nil {
		return Report{}, badRequest("write the month as 2026-12")
	}
	return a.store.report(r.Context(), month)
}

// badRequest is an error that the client caused, and may read.
type badRequest string

func (b badRequest) Error() string { return string(b) }

var tagName = regexp.MustCompile(`^[a-z]{1,30}$`)

func fits(text string, bytes int) bool { return text != "" && len(text) <= bytes }

func parseID(text string) (idgen.ID, error) {
	id, err := idgen.Parse(text)
	if err != nil {
		return 0, badRequest(fmt.Sprintf("%q is not an ID", text))
	}
	return id, nil
}

func decode[T any](r *http.Request, body *T) error {
	if err := json.NewDecoder(r.Body).Decode(body); err != nil {
		return badRequest("the body is not the JSON expected: " + err.Error())
	}
	return nil
}

// handle answers with an endpoint's result or its error, as JSON.
func handle[T any](log *slog.Logger, status int, endpoint func(*http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		result, err := endpoint(r)
		var bad badRequest
		switch {
		case err == nil:
			reply(w, status, result)
		case errors.As(err, &bad):
			reply(w, http.StatusBadRequest, problem{bad.Error()})
		case errors.Is(err, gorm.ErrRecordNotFound):
			reply(w, http.StatusNotFound, problem{"not found"})
		case errors.Is(err, gorm.ErrDuplicatedKey):
			reply(w, http.StatusConflict, problem{"the email is taken"})
		default:
			log.ErrorContext(r.Context(), "request failed", "route", r.Pattern, "error", err)
			reply(w, http.StatusInternalServerError, problem{"internal error"})
		}
	}
}

type problem struct {
	Error string `json:"error"`
}

func reply[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // It fails only if the client has gone.
}
