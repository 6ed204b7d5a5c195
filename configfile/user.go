package configfile

import "go.yaml.in/yaml/v3"

// User is an entry of the section users: someone who may log in to snowshard serve.
type User struct {
	Name, Password string
	// Write allows statements that change rows or tables.
	Write bool
}

func users(into *[]User) field {
	named := map[string]bool{}
	return list(into, func(u *User) field {
		read := mapping(map[string]field{"name": text(&u.Name), "password": text(&u.Password), "write": boolean(&u.Write)}, "name", "password")
		return func(node *yaml.Node) error {
			switch err := read(node); {
			case err != nil:
				return err
			case u.Name == "" || u.Password == "":
				return errorAt(node, "a user needs a name and a password that are not empty")
			case named[u.Name]:
				return errorAt(node, "an earlier user has the same name; keep one")
			}
			named[u.Name] = true
			return nil
		}
	})
}
