from tests import servers

spark = servers.spark
