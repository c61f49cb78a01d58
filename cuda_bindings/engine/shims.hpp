// The typed half of a call. The engine puts each argument in an 8-byte slot, and a shim unpacks the slots
// and makes the call. The compiler writes one shim per signature, from the toolkit's own declaration.
#pragma once

#include <Python.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

namespace keel {

using Slot = std::uint64_t;

template <class T>
T unpack(const Slot &slot) {
    if constexpr (std::is_class_v<T> || std::is_union_v<T>) {
        return *reinterpret_cast<const T *>(slot);
    } else {
        static_assert(sizeof(T) <= sizeof(Slot));
        T value;
        std::memcpy(&value, &slot, sizeof value);
        return value;
    }
}

template <class Result, class... Params, std::size_t... I>
void call(Result (*function)(Params...), const Slot *slots, void *result, std::index_sequence<I...>) {
    if constexpr (std::is_void_v<Result>) {
        function(unpack<Params>(slots[I])...);
    } else {
        static_assert(sizeof(Result) <= 8 * sizeof(Slot), "raise MAX_RESULT_WORDS in function.pxi");
        const Result value = function(unpack<Params>(slots[I])...);
        std::memcpy(result, &value, sizeof value);
    }
}

template <class Pointer>
struct Signature;

template <class Result, class... Params>
struct Signature<Result (*)(Params...)> {
    static void shim(void *function, const Slot *slots, void *result) {
        call(reinterpret_cast<Result (*)(Params...)>(function), slots, result, std::index_sequence_for<Params...>{});
    }
};

// The addresses are null unless the function is linked into this module.
struct Entry {
    void (*shim)(void *, const Slot *, void *);
    void *address;
    void *per_thread_address;
};

// Fails to compile unless the header declares `name` with exactly the model's signature.
#define KEEL_SHIM(name, ...) keel::Signature<decltype(static_cast<__VA_ARGS__>(&name))>::shim
#define KEEL_LINKED(name, ...) reinterpret_cast<void *>(static_cast<__VA_ARGS__>(&name))

// A module with two read-only views: `entries`, and the marshalled `tables` that describe the library.
template <std::size_t Entries, std::size_t Bytes>
PyObject *make_module(PyModuleDef *definition, const Entry (&entries)[Entries], const unsigned char (&tables)[Bytes]) {
    PyObject *module = PyModule_Create(definition);
    auto add = [module](const char *name, const void *data, std::size_t size) {
        PyObject *view = PyMemoryView_FromMemory(static_cast<char *>(const_cast<void *>(data)), size, PyBUF_READ);
        const int status = PyModule_AddObjectRef(module, name, view);
        Py_XDECREF(view);
        return status == 0;
    };
    if (module && !(add("entries", entries, sizeof entries) && add("tables", tables, sizeof tables))) {
        Py_CLEAR(module);
    }
    return module;
}

}  // namespace keel
