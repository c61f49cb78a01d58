# Lets Cython cimport from this package.
