import psycopg

_END = """
SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity
WHERE datname = current_database() AND application_name = 'loose-ends-client'
"""


def end_sessions(url):
    """End every journal's connection to this database, as a failover or a firewall would."""
    with psycopg.connect(url, autocommit=True) as database:
        assert database.execute(_END).fetchall()
