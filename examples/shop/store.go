package main

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"gorm.io/driver/mysql"
	"gorm.io/driver/sqlite"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/logger"

	"github.com/snowshard/snowshard/gormplugin"
	"github.com/snowshard/snowshard/idgen"
	"github.com/snowshard/snowshard/sharding"
)

// store is the shop's data. Only openStore and transaction know that it is sharded.
type store struct {
	cluster *sharding.Cluster
	db      *gorm.DB
}

func openStore(ctx context.Context, config sharding.Config) (*store, error) {
	cluster, err := sharding.Open(ctx, config)
	if err != nil {
		return nil, err
	}
	// Each of these holds up to one connection to every database.
	cluster.DB().SetMaxOpenConns(16)
	cluster.DB().SetMaxIdleConns(16)

	dialector := mysql.New(mysql.Config{Conn: cluster.DB()})
	if config.Driver == "sqlite3" {
		dialector = sqlite.New(sqlite.Config{Conn: cluster.DB()})
	}
	db, err := gorm.Open(dialector, &gorm.Config{Logger: logger.Discard, TranslateError: true})
	if err == nil {
		err = db.Use(gormplugin.New(cluster))
	}
	if err == nil {
		err = db.SetupJoinTable(&Order{}, "Tags", &OrderTag{})
	}
	if err == nil {
		err = db.WithContext(ctx).AutoMigrate(&User{}, &Wallet{}, &Order{}, &Item{}, &Cart{})
	}
	if err != nil {
		return nil, errors.Join(err, cluster.Close())
	}
	return &store{cluster, db}, nil
}

// transaction commits on all of its databases or, on MySQL, on none. One that loses a deadlock is run again.
func (s *store) transaction(ctx context.Context, work func(*gorm.DB) error) (err error) {
	for range 5 {
		if err = s.db.WithContext(ctx).Transaction(work); !sharding.Retryable(err) {
			break
		}
	}
	return err
}

// createUser may write to three databases: the user's, the wallet's, and the one that lists the email.
func (s *store) createUser(ctx context.Context, email, name string) (user User, err error) {
	err = s.transaction(ctx, func(tx *gorm.DB) error {
		user = User{Email: email, Name: name}
		if err := tx.Omit("Wallet").Create(&user).Error; err != nil {
			return err
		}
		user.Wallet.UserID = user.ID
		return tx.Create(&user.Wallet).Error
	})
	return user, err
}

func (s *store) user(ctx context.Context, id idgen.ID) (User, error) {
	return gorm.G[User](s.db).Preload("Wallet", nil).Where("id = ?", id).Take(ctx)
}

// userByEmail reads the email's entry, and then one table of users.
func (s *store) userByEmail(ctx context.Context, email string) (User, error) {
	return gorm.G[User](s.db).Preload("Wallet", nil).Where("email = ?", email).Take(ctx)
}

// pay adds to a wallet or, with negative cents, takes from it.
func pay(tx *gorm.DB, user idgen.ID, cents int64) (wallet Wallet, err error) {
	if err := tx.Model(&wallet).Where("user_id = ?", user).Update("cents", gorm.Expr("cents + ?", cents)).Error; err != nil {
		return wallet, err
	}
	if err = tx.Where("user_id = ?", user).Take(&wallet).Error; err == nil && wallet.Cents < 0 {
		err = badRequest("the wallet holds too little")
	}
	return wallet, err
}

func (s *store) deposit(ctx context.Context, user idgen.ID, cents int64) (wallet Wallet, err error) {
	err = s.transaction(ctx, func(tx *gorm.DB) error {
		wallet, err = pay(tx, user, cents)
		return err
	})
	return wallet, err
}

// placeOrder commits in one database, which holds the wallet, the order, its items and the links to its tags.
func (s *store) placeOrder(ctx context.Context, user idgen.ID, items []Item, tags []Tag) (order Order, err error) {
	if len(tags) > 0 {
		if err := s.db.WithContext(ctx).Clauses(clause.OnConflict{DoNothing: true}).Create(&tags).Error; err != nil {
			return order, err
		}
	}
	err = s.transaction(ctx, func(tx *gorm.DB) error {
		order = Order{UserID: user, Items: slices.Clone(items), Tags: tags}
		for _, item := range items {
			order.Cents += item.Quantity * item.Cents
		}
		if _, err := pay(tx, user, -order.Cents); err != nil {
			return err
		}
		return tx.Omit("Tags.*").Create(&order).Error
	})
	return order, err
}

func (s *store) order(ctx context.Context, id idgen.ID) (order Order, err error) {
	err = s.db.WithContext(ctx).Preload("Items", byID).Preload("Tags").Where("id = ?", id).Take(&order).Error
	return order, err
}

const guestPrefix = "guest-"

func (s *store) createCart(ctx context.Context, product string) (Cart, error) {
	cart := Cart{Owner: guestPrefix + rand.Text(), Product: product}
	err := s.db.WithContext(ctx).Create(&cart).Error
	return cart, err
}

// claimCart hands a guest's cart to a user. The row stays where it is, and the user's lookups find it there.
func (s *store) claimCart(ctx context.Context, user idgen.ID, guest string) ([]Cart, error) {
	if _, err := s.user(ctx, user); err != nil {
		return nil, err
	}
	err := s.transaction(ctx, func(tx *gorm.DB) error {
		claimed := tx.Model(&Cart{}).Where("owner = ?", guest).Update("owner", user.String())
		if claimed.Error == nil && claimed.RowsAffected == 0 {
			return gorm.ErrRecordNotFound
		}
		return claimed.Error
	})
	if err != nil {
		return nil, err
	}
	return s.carts(ctx, user)
}

func (s *store) carts(ctx context.Context, user idgen.ID) ([]Cart, error) {
	return gorm.G[Cart](s.db).Where("owner = ?", user.String()).Order("id").Find(ctx)
}

// orders pages by ID. The key picks the database, and its months are read, newest first, until the page is full.
func (s *store) orders(ctx context.Context, user, before idgen.ID, limit int) (page Page, err error) {
	query := s.db.WithContext(ctx).Preload("Items", byID).Preload("Tags").Where("user_id = ?", user)
	if before != 0 {
		query = query.Where("id < ?", before)
	}
	err = query.Order("id DESC").Limit(limit + 1).Find(&page.Orders).Error
	if len(page.Orders) > limit {
		page.Orders, page.Before = page.Orders[:limit], page.Orders[limit-1].ID
	}
	return page, err
}

// report reads one month's table of orders in each database.
func (s *store) report(ctx context.Context, month time.Time) (report Report, err error) {
	orders := s.db.Model(&Order{}).Scopes(gormplugin.CreatedBetween(month, month.AddDate(0, 1, 0))).WithContext(ctx)
	err = orders.Select("COUNT(*) AS orders, COUNT(DISTINCT user_id) AS customers, COALESCE(SUM(cents), 0) AS cents").Find(&report).Error
	if err != nil {
		return report, err
	}
	err = orders.Joins("JOIN items ON items.order_id = orders.id").
		Select("items.product, SUM(items.quantity) AS sold").
		Group("items.product").Order("sold DESC, items.product").Limit(5).Find(&report.BestSellers).Error
	return report, err
}

func byID(db *gorm.DB) *gorm.DB { return db.Order("id") }
