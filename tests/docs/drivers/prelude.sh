callsign up --cluster lab --module stats.cpp tasks.py --local 1 --listen "127.0.0.1:$PORT"
cp -p "$CALLSIGN_HOME/lab/key" lab.key
