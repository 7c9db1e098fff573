package result

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"strings"
	"testing"
)

// These types are the manual for callers: "go doc" must have something to say of each name.
func TestEveryExportedNameIsDocumented(t *testing.T) {
	paths, _ := filepath.Glob("*.go")
	if len(paths) == 0 {
		t.Fatal("found no source")
	}
	positions := token.NewFileSet()
	require := func(name *ast.Ident, comments ...*ast.CommentGroup) {
		for _, comment := range comments {
			if comment != nil {
				return
			}
		}
		if name.IsExported() {
			t.Errorf("%s: %s has no comment", positions.Position(name.Pos()), name)
		}
	}
	for _, path := range paths {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(positions, path, nil, parser.ParseComments)
		if err != nil {
			t.Fatal(err)
		}
		var above *ast.CommentGroup // of the declaration that is being visited
		for node := range ast.Preorder(file) {
			switch node := node.(type) {
			case *ast.GenDecl:
				above = node.Doc
			case *ast.FuncDecl:
				require(node.Name, node.Doc)
			case *ast.TypeSpec:
				require(node.Name, node.Doc, above)
			case *ast.ValueSpec:
				require(node.Names[0], node.Doc, node.Comment, above)
			case *ast.Field:
				for _, name := range node.Names {
					require(name, node.Doc, node.Comment)
				}
			}
		}
	}
}
