@0xe94b60d2a7f18c37;
# What a driver and a worker say to each other. docs/protocol.md gives the transport and the order.
#
# Frame, Hello, Goodbye and their places in Message never change, so that any two versions can
# tell each other that they disagree. Everything else grows only by appending.

using Cxx = import "/capnp/c++.capnp";
$Cxx.namespace("callsign::schema");

using Resource = import "signature.capnp".Resource;

struct Frame {
  # The first part of every ZeroMQ message. A second part, if there is one, is a chunk: the next
  # bytes of the payloads that were announced as `chunked`. A frame with neither messages nor a
  # chunk is a heartbeat.

  acknowledged @0 :UInt64;
  # The total cost of the frames received on this connection. A frame costs the bytes of its parts
  # plus 1024, where a descriptor counts as a part of 256 KiB; a heartbeat costs nothing. A sender
  # pauses while 8 MiB are unacknowledged.

  messages @1 :List(Message);

  isBulk @2 :Bool;   # The `chunked` payloads of the last message come by the bulk connection.
}

struct Payload {
  # Bytes that a worker's node passes on without reading them.

  union {
    here @0 :Data;   # Up to 64 KiB. Empty when there is no payload.

    chunked @1 :UInt64;
    # The size of a payload that follows in chunks. Its message is the last of its frame, and no
    # other message is sent until the chunks are. A chunk holds bytes of one payload only. On a
    # local socket one descriptor, of a file that starts with the payload, stands for its chunks.
  }
}

enum ErrorKind {
  unknownFunction @0;
  signatureMismatch @1;
  buildMismatch @2;
  notData @3;
  taskFailed @4;
  taskCrashed @5;
  taskTimeout @6;
  cancelled @7;
  workerLost @8;
  objectLost @9;
  unreachable @10;
  unauthorized @11;
  limitExceeded @12;
  badFile @13;
  structureMismatch @14;
  badOption @15;
  badMessage @16;
}

struct Message {
  union {
    hello @0 :Hello;             # Driver to worker.
    goodbye @1 :Goodbye;         # Either way.
    welcome @2 :Welcome;         # Worker to driver.

    call @3 :Call;               # Driver to worker. Gets exactly one of the next three.
    result @4 :Result;
    failure @5 :Failure;
    returned @6 :Returned;

    recall @7 :Attempt;          # Driver to worker: return this call unless it has started.
    recallRefused @8 :Attempt;   # Worker to driver: the recalled call has started.
    cancel @9 :Attempt;          # Driver to worker: stop this call. It is still answered.

    checkpoint @10 :Checkpoint;  # Worker to driver. The task waits for `acknowledged`.
    acknowledged @11 :Attempt;

    load @12 :Load;              # Worker to driver, when it changes.
    draining @13 :Void;          # Worker to driver: any further call will be returned.
    shutdown @14 :Void;          # Driver to worker: drain briefly, then exit.

    reload @15 :Void;            # Driver to worker: load your own modules from disk again.
    reloaded @16 :Reloaded;      # Worker to driver: one for each `reload`.

    item @17 :Checkpoint;        # Worker to driver: a stream has yielded this value.
    taken @18 :Attempt;          # Driver to worker: one more item has been read.
    started @19 :Attempt;        # Worker to driver: this call's actor is built, and takes calls.

    hold @20 :Hold;              # Driver to worker. Gets one `holding`.
    holding @21 :Holding;
    fetch @22 :ObjectName;       # From a driver or another worker. Gets one `object`.
    object @23 :Object;          # A driver also sends one to store it, and gets one `holding`.
    release @24 :ObjectName;     # Driver to worker: end my lease.

    prepared @25 :Attempt;       # Worker to driver: this call's kernel variant is ready.

    metrics @26 :Checkpoint;
    # Worker to driver: a tuple of a step and a dict of floats. The task waits for `acknowledged`.

    output @27 :Checkpoint;
    # Worker to driver, just before a trial's answer: its last output, as raw text and not a Value.

    printed @28 :Printed;        # Worker to driver.
    timing @29 :Timing;          # Worker to driver, just before the answer of a call that has run.

    backlog @30 :Payload;
    # Driver to worker: a summary, of at most 64 KiB, of the tasks that wait in the driver. For
    # three seconds, the worker passes it on to observers without reading it.

    question @31 :Question;      # Observer to worker. Gets one `answer`.
    answer @32 :Answer;

    lingering @33 :Lingering;    # Worker to driver: a call that was told to stop is still running.

    suspend @34 :Attempt;
    # Driver to worker: ask this call to checkpoint and end, as in a drain. It is returned if it has
    # not started, if it hands back, or when its grace period ends. A later `cancel` kills it.

    request @35 :Request;        # Worker to driver, from a task that makes calls of its own.
    reply @36 :Reply;            # Driver to worker, for that task.

    stalled @37 :Stalled;        # Driver to worker.
    reserved @38 :Reserved;      # Worker to driver: a rank's place is held, or is committed.
    gangStep @39 :GangStep;      # Driver to worker.

    runProgress @40 :RunProgress;   # Worker to driver.
  }
}

struct Hello {
  oldestVersion @0 :UInt32;
  newestVersion @1 :UInt32;
  driver @2 :Text;   # Names the driver in the worker's log.
  isWorker @3 :Bool;  # The sender only fetches objects, so its Welcome has no catalog.

  isObserver @4 :Bool;
  # The sender only asks questions, and doesn't count as a driver. Each reload sends it `reloaded`.

  wantsOutput @5 :Bool;
  wantsTimings @6 :Bool;
}

struct Goodbye {
  # The last message of a connection. A driver answers one with its own.
  kind @0 :ErrorKind;
  reason @1 :Text;
  drained @2 :Bool;   # From a worker: its unanswered calls have not started, and never will.
}

struct Welcome {
  version @0 :UInt32;    # The newest protocol version that both sides speak.
  worker @1 :Text;       # Identifies this run of the worker: a restart changes it.
  host @2 :Text;
  pid @3 :UInt32;
  cpus @4 :UInt32;

  maxCalls @5 :UInt32;
  creditBytes @6 :UInt64;
  # A driver may have at most `maxCalls` unanswered calls here. While it has more than `cpus`, it
  # sends another only if all their payloads together fit in `creditBytes`, or if the earlier calls
  # have no payload bytes. The payload of a started actor's constructor call doesn't count.

  maxPayloadBytes @7 :UInt64;
  catalog @8 :Payload;   # One message whose root is a Catalog (signature.capnp).
  load @9 :Load;
  resources @10 :List(Resource);
  variants @11 :List(UInt64);   # The last 64 variants that it reported `prepared`, oldest first.

  # Diagnostics, to show to users.
  callsignVersion @12 :Text;
  compiler @13 :Text;    # First line of the compiler's --version. Empty if no module is source.
  problems @14 :Text;    # One line for each problem with the worker's compiler or kernel cache.
  edited @15 :Text;      # The files of its build that have changed since it loaded them.

  bulkToken @16 :Text;   # Names this session to the bulk port. Empty if it is not to connect there.
  bulkPort @17 :UInt16;
  mainPort @18 :UInt16;  # A peer that dialled another port is behind a tunnel, and doesn't try.
}

struct Reloaded {
  problem @0 :Text;   # Empty on success. Otherwise why the load failed; nothing has changed.

  catalog @1 :Payload;
  # The new build's functions. Their indexes follow those of the connection's earlier catalogs. The
  # last 16 catalogs stay valid; a call into an older one fails with buildMismatch.
}

struct Load {
  othersCpus @0 :UInt32;   # CPUs that other drivers use or wait for, at most all of them.
  busyCpus @1 :UInt32;
  queued @2 :UInt32;
  drivers @3 :UInt32;
  finished @4 :UInt64;
  othersResources @5 :List(Resource);   # Like `othersCpus`, but not capped at the worker's total.
  objects @6 :UInt32;
  storedBytes @7 :UInt64;      # In memory.
  spilledBytes @8 :UInt64;
  bytesFromPeers @9 :UInt64;   # Fetched from other workers since it started.

  actorsCpus @10 :UInt32;
  actorsResources @11 :List(Resource);
  # What is held by all drivers' actors, by streams that nobody has read for a second, and by tasks
  # that wait for their children. For GPUs, this is the worker's total minus the largest request that
  # still fits.
  actorsCpuShare @12 :UInt32;   # Thousandths of a CPU that actors hold, besides `actorsCpus`.

  stalledCpus @13 :UInt32;
  stalledCpuShare @14 :UInt32;
  stalledResources @15 :List(Resource);
  # The part of that which is held by calls that their drivers have marked `stalled`.
}

struct ObjectName {
  # An object that a driver puts is named by its payload's BLAKE2b-128. Others have any unique name.
  high @0 :UInt64;
  low @1 :UInt64;
}

struct Hold {
  # Lease this object to the driver, for as long as the connection lasts.
  name @0 :ObjectName;
  source @1 :Text;   # The address of a worker to fetch it from if it isn't here, or empty.
}

struct Holding {
  name @0 :ObjectName;
  held @1 :Bool;
  problem @2 :Text;   # Why the object can't be stored. Empty if it is held, or was not found.

  isArriving @3 :Bool;
  # Not the answer, which still follows: the object has begun to arrive, and other workers may
  # fetch it from here already.
}

struct Object {
  name @0 :ObjectName;
  value @1 :Payload;
  found @2 :Bool;
}

struct Attempt {
  task @0 :UInt64;      # Chosen by the driver, which never reuses one.
  attempt @1 :UInt32;   # How many times the task may have started before.
}

struct Call {
  task @0 :UInt64;
  attempt @1 :UInt32;
  function @2 :UInt32;         # An index into this connection's catalogs.
  arguments @3 :Payload;       # A list with one value for each parameter, in order.
  checkpoint @4 :Payload;      # The latest from an earlier attempt, if any.
  cpus @5 :UInt32;             # At least 1, except for an actor or a method.
  runTimeoutMillis @6 :UInt32; # 0 for none.
  resources @7 :List(Resource); # Held while it runs. Memory is a limit too.

  inputs @8 :Payload;
  # If the arguments refer to inputs: a list with one entry per input. An entry is the input's
  # payload, as bytes, or none, which stands for the next object in `stored`.
  stored @9 :List(ObjectName);  # The driver holds a lease on each.

  resultName @10 :ObjectName;
  # Unless this is null or all zeros, the worker may keep a result of over 64 KiB, leased under
  # this name.

  actor @11 :UInt64;
  # For a method: the task that built its actor. That call is answered only when the actor ends, and
  # cancelling it ends the actor. A method of an actor that is gone or going is returned.

  variant @12 :UInt64;
  # If not 0, the driver's name for the kernel variant that this call needs. The worker sends
  # `prepared` once it has the variant, before the function starts. The name never selects any code.

  trial @13 :UInt32;
  seed @14 :UInt32;
  # In a sweep: the trial's number plus one, and its seed. Otherwise 0.

  graceMillis @15 :UInt32 = 30000;   # Time between telling the task to stop and killing it.
  cpuShare @16 :UInt32;     # For an actor with no whole CPU: the thousandths of one that it holds.
  freshProcess @17 :Bool;   # It gets an executor that runs nothing else.

  parent @18 :UInt64;
  depth @19 :UInt32;
  # The task that submitted it, and how many such tasks are above it. Otherwise 0.

  rank @20 :Rank;   # Null unless it is one of a gang.

  cacheStep @21 :CacheStep;

  rows @22 :UInt32;
  # If not 0, the call is a run: `arguments` holds this many payloads end to end, each with no heap,
  # and the function is called for each in turn. A run is of a plain function, has at most 64 KiB of
  # arguments, and has no checkpoint or inputs.

  rowsDone @23 :UInt32;
  # How many rows of this task have ended. People know its next row by the sum of that and `task`.

  enum CacheStep {
    none @0;

    probe @1;
    # The function is not run. The arguments are paths, as bytes, and the result is a digest of the
    # files behind them and behind the function's default paths.

    run @2;   # The driver means to store the result, so it needs a `witness`.
  }
}

struct Rank {
  # A gang's call is sent twice. The first has no payloads, and only reserves a place: it is answered
  # by `reserved`, and again after the step `commit`. The second, with the same attempt, has
  # `masterPort` and the rest, and starts a new process. Its payloads take no credit.

  gangNanos @0 :UInt64;
  gangDriver @1 :UInt64;
  gangTask @2 :UInt64;
  # These order gangs by age: the driver's wall clock, the driver, and the task. A worker holds no
  # place while an older gang waits there, and returns those that are held but not committed.

  rank @3 :UInt32;
  ranks @4 :UInt32;
  localRank @5 :UInt32;
  localRanks @6 :UInt32;
  hostRank @7 :UInt32;
  masterHost @8 :Text;
  masterPort @9 :UInt16;
  ownHost @10 :Text;    # The address at which the driver knows this worker, without its port.
  hostGpus @11 :Text;   # The ids of the whole GPUs of this host's ranks, in order, with commas.
}

struct Reserved {
  task @0 :UInt64;
  attempt @1 :UInt32;
  port @2 :UInt16;   # For rank 0, once it is committed: a port that is free on its host.
  gpus @3 :Text;     # The ids of the GPUs that are held, with commas.
}

struct GangStep {
  task @0 :UInt64;
  attempt @1 :UInt32;
  step @2 :Step;

  enum Step {
    renew @0;    # A place that is held and not committed is returned after 5 s without this.
    commit @1;
    abort @2;    # Like `cancel`, with a grace of at most a second.
  }
}

struct Request {
  # docs/protocol.md says what `number`, `details` and `value` hold for each kind.

  task @0 :UInt64;      # For a method, its actor's.
  attempt @1 :UInt32;
  caller @2 :UInt64;    # The task or the method that is running.
  kind @3 :Kind;
  number @4 :UInt64;
  details @5 :Payload;
  value @6 :Payload;

  enum Kind {
    submit @0;
    put @1;
    adopt @2;
    fetch @3;
    cancel @4;
    taken @5;
    drop @6;
    forward @7;
    lookUp @8;
    countCpus @9;
    want @10;        # It needs the result of this cached child, which may not have been read yet.
    waiting @11;
  }
}

struct Reply {
  task @0 :UInt64;
  attempt @1 :UInt32;
  kind @2 :Kind;
  number @3 :UInt64;
  details @4 :Payload;
  value @5 :Payload;
  object @6 :ObjectName;   # Unless null, the value is this object, on which the driver has a lease.

  enum Kind {
    result @0;
    stored @1;
    failure @2;
    item @3;
    metrics @4;
    answer @5;
  }
}

struct Stalled {
  # Whether what this call holds is kept by a task that waits for a child that has no room to run.
  task @0 :UInt64;
  attempt @1 :UInt32;
  isStalled @2 :Bool;
}

enum KernelOrigin {
  none @0;   # Not a kernel.
  compiled @1;
  disk @2;
  memory @3;
}

struct Result {
  task @0 :UInt64;
  attempt @1 :UInt32;
  value @2 :Payload;
  runNanos @3 :UInt64;      # Includes `kernelNanos`.
  kernel @4 :KernelOrigin;
  kernelNanos @5 :UInt64;   # Spent compiling or loading the kernel.
  storedBytes @6 :UInt64;   # If not 0, the worker has stored the value, and this is its size.
  argumentsFree @7 :Bool;   # No process maps the arguments' file any more.

  checksum @8 :UInt64;
  # Of a large value, if the call has a `resultName`; else 0. It is the sum, over blocks of 256 KiB,
  # of the XXH3-64 of two UInt64: the block's offset, and its own XXH3-64.

  witness @9 :UInt64;
  # For `cacheStep = run`: a checksum of the function's result keys and of the files that the task
  # was given. 0 if those changed while it ran, or its packages are not those of the catalog.
}

struct RunProgress {
  # Shortens a run. Before any message about one row, such as a `result` or a `checkpoint`, the run
  # is down to that row, and from then on it is an ordinary call.
  task @0 :UInt64;
  attempt @1 :UInt32;
  done @2 :UInt32;       # This many of its first rows have succeeded.
  kept @3 :UInt32;       # It goes on with this many of the next, at least 1. The rest never start.
  value @4 :Payload;     # The results of those that are done, end to end.
  runNanos @5 :UInt64;   # Of them all.
}

struct Failure {
  task @0 :UInt64;
  attempt @1 :UInt32;
  kind @2 :ErrorKind;
  message @3 :Text;
  exception @4 :Data;   # A payload of at most 512 KiB that describes a Python exception, or empty.
}

struct Lingering {
  failure @0 :Failure;   # What the call will fail with. It is still answered once it has ended.
  freedCpus @1 :Bool;    # Its CPUs now serve other calls. If not, this may be sent again.
  noticed @2 :Bool;      # The task has seen that it should stop, so it may be cleaning up.
}

struct Returned {
  # The worker gives a call back, through no fault of the task.
  task @0 :UInt64;
  attempt @1 :UInt32;
  started @2 :Bool;   # It had begun to run when the worker drained.
}

struct Checkpoint {
  task @0 :UInt64;
  attempt @1 :UInt32;
  value @2 :Payload;

  isFolderUpdate @3 :Bool;
  # Only in `checkpoint`: the value is a program's folder, without the pieces of files that the
  # task's last checkpoint had. The driver fills those in.
}

struct Printed {
  task @0 :Text;    # For example, "mlp.train trial 3 on node1".
  lines @1 :Text;   # Each line ends with its line break.
}

struct Timing {
  task @0 :UInt64;
  attempt @1 :UInt32;
  executor @2 :UInt64;   # Identifies the process that ran the call.

  # Times on the worker's monotonic clock, whose origin is arbitrary.
  arrivedNanos @3 :UInt64;
  startedNanos @4 :UInt64;

  # As in Result.
  runNanos @5 :UInt64;
  kernel @6 :KernelOrigin;
  kernelNanos @7 :UInt64;
}

struct Question {
  number @0 :UInt64;   # The answer repeats it.

  union {
    status @1 :Void;
    logFrom @2 :UInt64;   # An offset into all the bytes that the worker has ever logged.
    job @3 :Payload;      # A dict; docs/protocol.md gives its keys. Its answer may come out of order.
  }
}

struct Answer {
  number @0 :UInt64;
  value @1 :Payload;   # A dict; docs/protocol.md gives its keys.
}
