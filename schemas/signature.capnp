@0xb8e27f4a19c3d605;
# Signatures, and the catalog in which a worker lists its functions.

using Cxx = import "/capnp/c++.capnp";
$Cxx.namespace("callsign::schema");

using DType = import "value.capnp".DType;

struct Dimension {
  union {
    any @0 :Void;     # _
    fixed @1 :Int64;  # 3
    named @2 :Text;   # n: the same extent wherever the name appears.
  }
}

struct Type {
  enum Kind {
    any @0;
    none @1;
    scalar @2;     # A bool, int or float in the range of `dtype`.
    str @3;
    bytes @4;
    dtype @5;      # A str that names a dtype.
    tensor @6;
    optional @7;   # One item.
    list @8;       # One item.
    tuple @9;      # One item per position. If `open`: no item, or one that all positions share.
    dict @10;      # Two items: key and value.
    record @11;    # A dict with the keys in `fields`; one item per field.
    stream @12;    # One item. Only as a whole result.
    tagged @13;    # A value with `tag`. A set has one item; a table, one for each of `fields`.
  }

  kind @0 :Kind;

  element :union {
    # For a scalar or a tensor.
    any @1 :Void;
    dtype @2 :DType;
    variable @3 :Text;
  }

  spelledPlainly @4 :Bool;   # Written `int` or `float`. For display; not in the fingerprint.
  open @5 :Bool;             # Any dimensions may precede `dimensions`; a tuple has any length.
  dimensions @6 :List(Dimension);
  items @7 :List(Type);
  fields @8 :List(Text);
  optionalFields @9 :List(Text);   # The fields that a value may leave out.
  tag @10 :Text;
}

struct Parameter {
  name @0 :Text;
  type @1 :Type;
  isStatic @2 :Bool;
  default @3 :Data;   # A payload (value.capnp). Empty for a required parameter.
  gathers @4 :Gathers;   # It then gets a tuple, or a dict with str keys, of `type`.

  enum Gathers {
    nothing @0;
    positional @1;
    keywords @2;
  }
}

struct Constraint {
  variable @0 :Text;
  dtypes @1 :List(DType);
}

struct Signature {
  name @0 :Text;   # With its version, if it has one: "mlp.train@2".
  parameters @1 :List(Parameter);
  result @2 :Type;
  constraints @3 :List(Constraint);
}

struct Resource {
  name @0 :Text;      # "memory", "gpus", or one of the user's choice.
  amount @1 :UInt64;  # Bytes of memory; thousandths of anything else.
}

struct Function {
  enum Role {
    function @0;
    constructor @1;   # Of an actor. Its `retries` are the actor's restarts.
    method @2;        # Its name is the constructor's name, a dot, and the method's own name.
  }

  signature @0 :Signature;
  build @1 :Text;    # The build fingerprint of its module, or the id that the user stated.
  module @2 :Text;   # The module's file name, for messages only.
  isKernel @3 :Bool;

  # Defaults from the function's author. The caller may override them.
  cpus @4 :Float64 = -1;       # Negative if not stated.
  retries @5 :Int32 = -1;      # Negative if not stated.
  timeoutSeconds @6 :Float64;  # 0 if not stated.
  resources @7 :List(Resource);

  role @8 :Role;

  constants @9 :List(Text);
  # The dtype variables, dimensions and static parameters that a kernel is compiled for.

  # A study may resume with a different `build` if one of these two matches what it stored.
  code @10 :Text;           # Like `build`, but ignores comments and a module's main block.
  format1Build @11 :Text;   # The build fingerprint that format 1 studies use, over fewer files.

  cache @12 :Bool;   # The author's default.
  resultKeys @13 :ResultKeys;
}

struct ResultKeys {
  # Digests of what a function's results depend on, besides its arguments.
  code @0 :Text;   # Empty if its results can't be cached.
  packages @1 :Text;
  scriptArguments @2 :Text;
  hasDefaultPaths @3 :Bool;
}

struct Build {
  # A build's Python files. A driver compares them with its own copies, and reads no other files.
  fingerprint @0 :Text;
  files @1 :List(File);

  struct File {
    path @0 :Data;     # Relative to the import path, as in "lab/work.py".
    digest @1 :Text;   # BLAKE2b-128 of its length, as a little-endian u64, and its bytes.
  }
}

struct Catalog {
  functions @0 :List(Function);   # A call selects one by its index here.
  builds @1 :List(Build);
}
