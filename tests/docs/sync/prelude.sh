# In place of the hosts.
callsign up --module tasks.py --local 1
