@0xd3a1c5e07b64f291;
# Values: the only thing that a call carries.
#
# A value travels as a *payload*: one unpacked Cap'n Proto message whose root is a Value, then zero
# bytes up to a multiple of 64, then the *heap*. The heap holds whatever is too large for a Data
# field. Without a heap there is no padding.

using Cxx = import "/capnp/c++.capnp";
$Cxx.namespace("callsign::schema");

enum DType {
  bool @0;   # One byte, 0 or 1.
  i8 @1;
  i16 @2;
  i32 @3;
  i64 @4;
  u8 @5;
  u16 @6;
  u32 @7;
  u64 @8;
  f16 @9;
  bf16 @10;
  f32 @11;
  f64 @12;
  c64 @13;   # Two f32: real, then imaginary.
  c128 @14;
}

struct Blob {
  # A run of bytes, here or in the heap.

  union {
    here @0 :Data;
    heap :group {
      # Ranges start at multiples of 64, and follow each other without overlap in the order of a
      # depth-first walk of the value.
      offset @1 :UInt64;
      size @2 :UInt64;
    }
  }
}

struct Tensor {
  dtype @0 :DType;
  shape @1 :List(Int64);   # Empty for a scalar.
  elements @2 :Blob;       # Row-major and little-endian; exactly as long as the shape says.
}

struct Entry {
  key @0 :Value;   # An int or a str, unique in its dict.
  value @1 :Value;
}

struct Tagged {
  tag @0 :Text;   # docs/values.md lists the tags, and the content of each.
  content @1 :Value;
}

struct Value {
  union {
    none @0 :Void;
    boolean @1 :Bool;
    integer @2 :Int64;
    real @3 :Float64;
    str @4 :Blob;   # UTF-8.
    bytes @5 :Blob;
    tensor @6 :Tensor;
    list @7 :List(Value);
    tuple @8 :List(Value);
    dict @9 :List(Entry);   # In insertion order.
    bigInteger @10 :Blob;   # An int past 64 bits, as ASCII digits after an optional minus.
    input @11 :UInt32;      # Only in a call's arguments: an index into the call's inputs.
    tagged @12 :Tagged;
  }
}
