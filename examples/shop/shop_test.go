package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/internal/testkit/testserver"
)

func TestMain(m *testing.M) { testserver.Main(m) }

// instance is a running copy of the shop.
type instance struct {
	url  string
	stop func()
}

// start returns at once: requests wait in the listener until the shop serves.
func start(t *testing.T, configPath string) instance {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := run(ctx, listener, configPath, slog.New(slog.NewTextHandler(t.Output(), nil))); err != nil {
			t.Errorf("the shop did not stop cleanly: %v", err)
		}
	})
	stop := func() {
		http.DefaultClient.CloseIdleConnections()
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return instance{"http://" + listener.Addr().String(), stop}
}

// call GETs a path, or POSTs to it if there is a body.
func call[T any](t *testing.T, shop instance, path, body string, status int) (result T) {
	t.Helper()
	method := http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	request, _ := http.NewRequestWithContext(t.Context(), method, shop.url+path, strings.NewReader(body))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Error(err)
		return result
	}
	defer response.Body.Close()
	if response.ContentLength != 0 {
		err = json.NewDecoder(response.Body).Decode(&result)
	}
	if err != nil || response.StatusCode != status {
		t.Errorf("%s %s: status %d, error %v; want status %d", method, path, response.StatusCode, err, status)
	}
	return result
}

const customers, ordersEach = 8, 7

// trade has customers order at once, through the instances in turn, and checks what each instance then shows.
func trade(t *testing.T, shops ...instance) (all []Order) {
	users, placed := make([]User, customers), make([][]Order, customers)
	var busy sync.WaitGroup
	for u := range users {
		busy.Go(func() {
			users[u] = signUp(t, shops[u%len(shops)], shops[0], fmt.Sprintf("ada%d@example.com", u))
			for i := range ordersEach {
				body := fmt.Sprintf(`{"items": [{"product": "skis", "quantity": 1, "cents": %d}, `+
					`{"product": "wax", "quantity": 3, "cents": 5}], "tags": ["gift"]}`, 100*u+i+1)
				order := call[Order](t, shops[(u+i)%len(shops)], fmt.Sprintf("/users/%d/orders", users[u].ID), body, http.StatusCreated)
				placed[u], users[u].Wallet.Cents = append(placed[u], order), users[u].Wallet.Cents-int64(100*u+i+1+15)
			}
		})
	}
	busy.Wait()
	if t.Failed() {
		t.FailNow()
	}
	all = slices.Concat(placed...)
	for _, shop := range shops {
		for u, user := range users {
			checkCustomer(t, shop, user, placed[u])
		}
		checkReports(t, shop, all)
	}
	return all
}

// signUp has a guest fill a cart and become a user, whom the other instance must then know.
func signUp(t *testing.T, shop, other instance, email string) User {
	cart := call[Cart](t, shop, "/carts", `{"product": "poles"}`, http.StatusCreated)
	account, claim := fmt.Sprintf(`{"email": %q, "name": "Ada"}`, email), fmt.Sprintf(`{"guest": %q}`, cart.Owner)
	user := call[User](t, shop, "/users", account, http.StatusCreated)
	call[problem](t, other, "/users", account, http.StatusConflict)
	path := fmt.Sprint("/users/", user.ID)
	user.Wallet = call[Wallet](t, shop, path+"/wallet", `{"cents": 9000}`, http.StatusOK)
	call[[]Cart](t, shop, path+"/carts", claim, http.StatusOK)
	call[problem](t, other, path+"/carts", claim, http.StatusNotFound)
	cart.Owner = user.ID.String()
	if got := call[[]Cart](t, other, path+"/carts", "", http.StatusOK); !slices.Equal(got, []Cart{cart}) {
		t.Errorf("got the carts %v, want %v", got, cart)
	}
	return user
}

func checkCustomer(t *testing.T, shop instance, user User, placed []Order) {
	for _, path := range []string{fmt.Sprint("/users/", user.ID), "/users?email=" + user.Email} {
		if got := call[User](t, shop, path, "", http.StatusOK); !reflect.DeepEqual(got, user) {
			t.Errorf("got user %v, want %v", got, user)
		}
	}
	if got := call[Order](t, shop, fmt.Sprint("/orders/", placed[0].ID), "", http.StatusOK); !reflect.DeepEqual(got, placed[0]) {
		t.Errorf("got order %v, want %v", got, placed[0])
	}
	var page Page
	var paged []Order
	for range 3 {
		page = call[Page](t, shop, fmt.Sprintf("/users/%d/orders?limit=3&before=%d", user.ID, page.Before), "", http.StatusOK)
		paged = append(paged, page.Orders...)
	}
	want := slices.SortedFunc(slices.Values(placed), func(a, b Order) int { return int(b.ID - a.ID) })
	if page.Before != 0 || !reflect.DeepEqual(paged, want) {
		t.Errorf("three pages gave %v and then %d, want %v", paged, page.Before, want)
	}
}

func checkReports(t *testing.T, shop instance, all []Order) {
	byMonth := map[string][]Order{"2025-01": nil}
	for _, order := range all {
		month := idgen.Classic().Decode(order.ID).Time.Format("2006-01")
		byMonth[month] = append(byMonth[month], order)
	}
	for month, orders := range byMonth {
		want, users := Report{Orders: int64(len(orders)), BestSellers: []Sale{}}, map[idgen.ID]bool{}
		for _, order := range orders {
			users[order.UserID] = true
			want.Cents, want.Customers = want.Cents+order.Cents, int64(len(users))
			want.BestSellers = []Sale{{"wax", 3 * want.Orders}, {"skis", want.Orders}}
		}
		if got := call[Report](t, shop, "/reports/"+month, "", http.StatusOK); !reflect.DeepEqual(got, want) {
			t.Errorf("the report for %s is %v, want %v", month, got, want)
		}
	}
}

func TestItRunsWithNoSettings(t *testing.T) {
	shop := start(t, "")
	call[struct{}](t, shop, "/ready", "", http.StatusOK)
	user := fmt.Sprint("/users/", trade(t, shop)[0].UserID)
	item := `{"items": [{"product": "skis", "quantity": 1, "cents": 1}]}`
	for _, bad := range []struct {
		path, body string
		status     int
	}{
		{"/orders/7", "", http.StatusNotFound},
		{"/orders/9223372036854775807", "", http.StatusNotFound},
		{"/orders/7x", "", http.StatusBadRequest},
		{"/users/7/orders", item, http.StatusNotFound},
		{"/users", `{"name": ""}`, http.StatusBadRequest},
		{user + "/orders", `{"items": [{"product": "yacht", "quantity": 1, "cents": 99999}]}`, http.StatusBadRequest},
		{user + "/carts", `{"guest": "7"}`, http.StatusBadRequest},
		{user + "/orders", `{"items": []}`, http.StatusBadRequest},
		{user + "/orders", `{"items": [`, http.StatusBadRequest},
		{user + "/orders?limit=0", "", http.StatusBadRequest},
		{"/reports/December", "", http.StatusBadRequest},
	} {
		if call[problem](t, shop, bad.path, bad.body, bad.status).Error == "" {
			t.Errorf("%s gave no reason", bad.path)
		}
	}
}

func TestTwoInstancesShareAMySQLFleet(t *testing.T) {
	k := testserver.MySQL
	var dsns []string
	for i := range 3 {
		dsns = append(dsns, k.NewDatabase(t))
		t.Setenv(fmt.Sprint("SHOP_DB", i), dsns[i])
	}
	first, second := start(t, "shop.yaml"), start(t, "shop.yaml")
	all := trade(t, first, second)

	first.stop()
	call[struct{}](t, second, "/ready", "", http.StatusOK)
	checkReports(t, second, all)

	workers := map[int]bool{}
	for shard, dsn := range dsns {
		direct := k.Open(t, dsn)
		for _, order := range all {
			parts := idgen.Classic().Decode(order.ID)
			workers[parts.Worker] = true
			var rows int
			err := direct.QueryRow("SELECT COUNT(*) FROM orders_"+parts.Time.Format("200601")+" WHERE id = ?", order.ID).Scan(&rows)
			if err != nil || (rows == 1) != (parts.Shard == shard) {
				t.Errorf("order %d is of shard %d, and db%d has %d such rows, error %v", order.ID, parts.Shard, shard, rows, err)
			}
		}
	}
	if len(workers) != 2 {
		t.Errorf("the instances minted as the workers %v, want one each", workers)
	}
}
