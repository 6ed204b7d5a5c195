// Package outside tests the project as a stranger meets it: the module as it is
// installed, and the code and links of the manual.
package outside
