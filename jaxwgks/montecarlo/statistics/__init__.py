"""What a run averages. A new statistic is a file here with a subclass of `Statistic`, and an entry below."""

from jaxwgks.montecarlo.statistics.cost import Cost
from jaxwgks.montecarlo.statistics.error import Error
from jaxwgks.montecarlo.statistics.information import Information
from jaxwgks.montecarlo.statistics.statistic import Statistic

# Those that need no argument. The command line offers each by its name, and `jaxwgks check` tests it.
STATISTICS: dict[str, Statistic] = {statistic.name: statistic for statistic in (Error(), Information())}

__all__ = ["STATISTICS", "Cost", "Error", "Information", "Statistic"]
