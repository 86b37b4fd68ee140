"""Moved; this goes once nothing imports it."""

from somsweep.engine.prepare import Sweep as Sweep
from somsweep.engine.prepare import prepare as prepare
