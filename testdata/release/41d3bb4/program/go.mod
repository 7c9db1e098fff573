module example.com/released

go 1.26.0

require github.com/tokentape/tokentape v0.0.0

replace github.com/tokentape/tokentape => ../../../..
