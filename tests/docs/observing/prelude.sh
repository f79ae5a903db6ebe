callsign up --module stats.py --local 1 --cluster lab
