package main

import "github.com/snowshard/snowshard/idgen"

// User is spread over the databases, in one table each. The email is unique across them all.
type User struct {
	ID     idgen.ID `snowflake:"pk,period=none" json:"id"`
	Email  string   `gorm:"size:100;uniqueIndex" json:"email"`
	Name   string   `gorm:"size:100" json:"name"`
	Wallet Wallet   `gorm:"constraint:OnDelete:CASCADE" json:"wallet"`
	// Orders gives each order a foreign key, so a user who has any cannot be deleted.
	Orders []Order `json:"-"`
}

// Wallet needs no ID of its own. It lies in the database that its user's ID hashes to.
type Wallet struct {
	UserID idgen.ID `snowflake:"key" gorm:"primaryKey" json:"-"`
	Cents  int64    `json:"cents"`
}

// Order lies in that database too, in the table of its month.
type Order struct {
	ID     idgen.ID `snowflake:"pk" json:"id"`
	UserID idgen.ID `snowflake:"key" gorm:"index" json:"user_id"`
	Cents  int64    `json:"cents"`
	Items  []Item   `gorm:"constraint:OnDelete:CASCADE" json:"items"`
	Tags   []Tag    `gorm:"many2many:order_tags;constraint:OnDelete:CASCADE" json:"tags"`
}

// Tag has no snowflake tags, so its few rows stay in the home database.
type Tag struct {
	Name string `gorm:"size:30;primaryKey" json:"name"`
}

// OrderTag is the join table of Order.Tags. Its rows lie with their orders.
type OrderTag struct {
	OrderID idgen.ID `snowflake:"parent" gorm:"primaryKey"`
	TagName string   `gorm:"size:30;primaryKey"`
}

// Cart begins as a guest's and is later a user's, so its key is mutable.
type Cart struct {
	ID idgen.ID `snowflake:"pk" json:"id"`
	// Owner is a guest's token, or a user's ID.
	Owner   string `snowflake:"key,mutable" gorm:"size:40;index" json:"owner"`
	Product string `gorm:"size:100" json:"product"`
}

// Item lies in its order's database, so the two can be joined.
type Item struct {
	ID       idgen.ID `snowflake:"pk" json:"id"`
	OrderID  idgen.ID `snowflake:"parent" gorm:"index" json:"-"`
	Product  string   `gorm:"size:100" json:"product"`
	Quantity int64    `json:"quantity"`
	Cents    int64    `json:"cents"` // for one
}

// Page is some of a user's orders, newest first.
type Page struct {
	Orders []Order `json:"orders"`
	// Before continues the list, unless it is zero.
	Before idgen.ID `json:"before,omitempty"`
}

// Report sums up the orders of one month.
type Report struct {
	Orders      int64  `json:"orders"`
	Customers   int64  `json:"customers"`
	Cents       int64  `json:"cents"`
	BestSellers []Sale `gorm:"-" json:"best_sellers"`
}

// Sale is how much of a product was sold.
type Sale struct {
	Product string `json:"product"`
	Sold    int64  `json:"sold"`
}
