"""Every threshold that steers a solver, with its reason. None can make an answer wrong.

Kernels take these as constants, and are compiled anew when this file changes.
"""

# Choosing a route.
TINY = 2000  # Entries. Sweeping these takes less time than choosing a better method.
TINY_SWEEPS = 200  # More take longer than policy iteration does on such a model.
DOMINANT = 4  # With a component of over 1 / this of the states, splitting the model gains little.
SPRAWLING = 5000  # States. On a grid or at random, a component this large goes on to dominate.
SAMPLED_STATES = 40  # Enough to tell a grid, or a random graph, from other shapes.
SHARED_WORK = 100_000  # Entries. Searches through fewer are over before a thread has woken.
MOST_SEARCHED = 64  # Entries a state. With more, searching costs as much as solving.
MOST_SHARED_OFFSETS = 12  # The shared reverse graph has a pattern for each subset of them.
LONG_ROW = 64  # Entries. Such rows repay a vector loop, and are read as fast wherever they lie.
FEWEST_DENSE = 20_000  # Entries. Fewer take the time of a few Python calls in any form.

# Searches.
EVEN = 1.5  # Costs within this factor give much the same order as equal ones.
DEGREES = 4, 8, 12, 16, 24, 32  # Neighbours a state that are tried. Each is compiled anew.
BUCKETS_A_MOVE = 24  # At most, for the median move. Dearer moves must still fall within the ring.
LAYERS_A_MOVE = 16  # The same, for the layers of a rough order.
SAMPLED_COSTS = 100  # Enough to find that median.
QUEUE_ROOM = 8  # Bids for each state that a search starts from. It starts again if that is too few.
# States that a queue expects besides. Untouched room costs nothing, and once a block this large is
# freed, glibc keeps a small grid's memory for the next solve. NumPy's huge pages start at 4 MiB.
USUAL_FRONT = 8000
WINDOW = 60_000  # States to settle between returns to Python, which then cost little.
WINDOW_DEPTH = 48  # The same for each state of a broad front. Deeper, more paths cross stripes.
NARROWEST_FRONT = 130  # States. Split in two, a narrower one would be nearly all border.
STRIPE = 4000  # States of a front, for each pair of stripes. What one reads then stays in cache.
MOST_STRIPES = 16  # More would be so thin that most paths cross them.

# Stopping and proving.
RELATIVE_FLOOR = 1e-6  # A stop at float64's floor counts as converged below this relative bound.
LAST_DIGITS = 1e-14  # A relative radius this small is all that float64 can hold.
OWN_DIGITS = 1e-9  # Above this relative radius, a slower method is asked for more digits.
SHARED_DIGITS = 1e-12  # The same, relative to the largest value of a component.
NEGLIGIBLE = 1e-290  # Below this float64 runs out of exponent, so no radius need be smaller.
ONE_SCALE = 64  # Values within this factor of the largest may share its rounding error.
AVERAGED_MOVES = 3  # Where this many in a row can be free, policies dawdle, and need a fine.
FARSIGHTED = 0.9999  # Above this γ, episodes tend to end long before the discount tells.
ROUGH_LEVEL = 1e-4  # Taking away a level this close frees four digits, and costs no extra round.
MOST_EXPANDED = 30_000_000  # Entries. A larger shared model is not expanded for a sharper bound.
WATCHED_SWEEPS = 2**16  # After this many, asking whether more can help costs next to nothing.
HOPELESS_SWEEPS = 1e8  # A named method that needs more would take hours on the smallest model.
LEVEL_LOOP = 1e-10  # A loop that loses less than this share of its rewards' size counts as level.

# Components.
ERRAND = 4000  # Entries. A component this large is worth a call, and a thread, of its own.
WORTH_STAGING = 0.05  # Of the work. Finding which components can run side by side costs about this.
STATES_A_CALL = 2_000_000  # Between calls come progress reports, checkpoints and Ctrl-C.
ORDERED = 100  # States. Ordering fewer costs more than the sweeps that it saves.
MOVES = 1000  # The first push supposes walks this long. It is lowered if they prove longer.
SLOW_MOVES = 100_000  # The same, in a component that sweeps have failed on.
FEWEST_STATES = 10_000  # Smaller models are solved more closely than asked, since that is cheap.
SPENT = 0.9  # Of the tolerance, on components. The rest is for the rounding of the other states.
TIGHTEST = 1e-6  # The most that one pass may cut the push by.
PASSES = 6  # Each solves for the error of the last, which gains about ten digits.
MEMORY, PERIOD = 6, 2  # Anderson's method mixes this many iterates, this many sweeps apart.
BRISK = 1e-2  # While a period cuts the squared change this much, mixing would only cost time.
SETBACK = 4  # A squared change that grows this much shows the policy has moved on.
TRIAL = 48  # Sweeps in which to gain a first digit. Failing that, policy iteration is quicker.
PATIENCE = 60  # The same for each later digit.
STUBBORN = 20  # Small components that sweeps fail on, before all the rest are solved as one.
FINE = 0.1  # Of the bonus. The slope that a fine gives to level ground must not outweigh that.
LEVEL = 10  # Bonuses. Where values differ by less, a policy may dawdle, so the bonus shrinks.
DAWDLING = 1000  # A bonus that widens the bounds this much is being collected for its own sake.
RAISES = 40, 3000  # Sweeps' worth of raising an upper bound: before policy iteration, and after.
UPPER_ROUNDS = 30  # Pairs of rounds of policy iteration for an upper bound, which starts close.
DIGITS = 60, 2000  # The first and the highest precision of decimal arithmetic.
DECIMAL_ENTRIES = 1_000_000  # A larger component would take gigabytes in it.
DECIMAL_STEPS = 5_000_000  # Its multiplications for one component, which take a few seconds.

# A policy that the graph has picked.
MANY_TIES = 10  # With over 1 / this of the states tied, a pass over all is quicker than a search.
TRIAL_WALKS = 256  # Enough starts to fall into any trap of a hundredth of the states.
LONGEST_TRIAL = 1_000_000  # Moves in all, which take about as long as a small solve.

# The wavefront.
LARGEST_BLOCK = 256  # Actions times neighbours, beyond which a stencil is no quicker than rows.
MOST_RENUMBERED = 20_000_000  # Live states of a shared model. A copy of more takes a gigabyte.
# Backups a state, beyond which policy iteration is quicker. On a grid its cost grows with the
# side, so this is a multiple of the square root of the number of states, kept between two limits.
ALLOWANCE_A_SIDE, ALLOWANCE = 2, (300, 1500)
ADVANCE = 0.2  # The share of that which is granted beforehand, since slow spots come in bursts.
# A batch retires once all are quiet, less this share for each step that the window is deep: the
# longer they have taken, the less another sweep helps the rest. But never with under a quorum.
RELENTING, QUORUM = 0.012, 0.6
BATCHES = 16  # The most that a window retires in. A worklist of over one is better swept.
CHASED_TO = 0.1  # A step cuts the stragglers' changes this far. The next would undo any more.
CHASING = 2  # Sweeps overlap their backups, so one from the worklist costs this many more.
LEAST_WINDOW = 128  # States. With fewer, a step is mostly overhead, so more layers are admitted.
FEW_WAITING = 8  # If over 1 / this of the states wait for a neighbour, the stride is too short.
MOST_BOOST = 0.85  # Over-relaxation past 1 + this rings for longer than it saves.
DAMPING = (2.2, 3), (1, 0.7)  # By the mean number of neighbours. More is unstable on open ice.
RINGING, CALMING = 200, 0.8  # A window this many steps deep may be ringing, so it is damped more.
LEAP = 4  # Layers' worth. Larger changes are news of a pit or a better way, and are not boosted.
FIRST_SLOPE = 8  # Moves to a layer, until that is measured. Only the steepest slip takes more.
STEEPEST = 16  # The most that it is taken to be. Beyond this, a fine is more likely to blame.
STEEPENING = 1.25  # The worst value in a layer is about this much further down than the best.
SAMPLED_FRONT = 500  # States, enough for a mean number of neighbours or a median value.
NEAR_MISS = 3  # Adding up the residuals along each walk proves about this much less error.
HURRIED_LAYERS = 20  # The window once the allowance is spent: enough for a rough answer.
BACKUPS_A_CALL = 5_000_000  # Between calls come progress reports, checkpoints and Ctrl-C.

# Inexact policy iteration.
LOOSE, TIGHT = 0.05, 1e-9  # How far one evaluation cuts the residual, at least and at most.
LOOSE_ROUNDS = 200  # Loose evaluations could go round for ever, so after these they tighten.
IDLE_ROUNDS = 3  # Exact rounds without a gain, after which only rounding can be left.
MANY_ACTIONS = 64  # Among this many, neighbours tend to be alike, so early rounds sample them.
SPARE_ROOM = 1.2  # A chain padded to more than this costs more in sweeps than it saves in copying.
SLACK_BOUNDS = 0.1  # Of the values' range. Bounds on Q-values looser by this are worth a pass.
RELAXING = 0.8  # Sweeps between rounds may cost this much of an evaluation. They save rounds,
PUSHED_RELAXING = 0.5  # but fewer under a push, where gains must diffuse over level ground.
ROUGH = 10  # Times the rounding, or the push. Below this residual, such sweeps only add noise.
FIRST_SWEEPS = 4  # These spare the evaluation of a policy that sees only the next reward.
MOST_RELAXED = 32  # More such sweeps save next to none.
SLOW_ROUNDS = 8  # Most models are done by then. In the others, gains creep.
SPREAD = 4  # Sweeps' worth of backups to chase such gains, which take about as long as a round.
IDLE_POLICIES = 10  # Exact evaluations that raise no value, before `policy_iteration` gives up.
LONGEST_EPISODE = 1e10  # Expected moves. Beyond this float64 cannot rank a policy's actions.

# Linear solves.
DENSE_STATES = 150  # Up to here, dense elimination beats every iteration.
LAPACK_STATES = 4000  # Beyond this, a matrix must be ever fuller to repay factorising it whole.
REFINING = 0.05  # Factors in float32 that cut a residual by less are too coarse for the chain.
FAST_MIXING = 0.75  # Sweeps that shrink the residual this much each beat a Krylov method.
LUMPING = 0.93  # Lumping fill suits smooth errors, but can leave pivots near 0.
FACTORING = 8  # Steps' worth of BiCGSTAB, to order and factorise a chain for it.
PLANNING = 10  # The same, to plan an exact elimination.
MOST_STEPS = 2000  # If BiCGSTAB needs more, it has lost its way.
EXACTNESS = 1.5  # An exact evaluation may cost this many loose ones, since it saves rounds.
LONGEST_ELIMINATION = 1e12  # Multiplications, about a minute's, that any chain may take.
LEAF = 16  # States. Cutting a smaller piece saves less than one more front costs.
UNITS = 200  # Parts that are kept from one policy to the next. More would not fit in cache.
HUB = 20  # Times the mean number of neighbours. No level of a search can cut round such a state.
MULTIPLICATIONS = 30  # In a dense front, for the time that one entry takes in a sparse pass.
FRONT_CELL = 25  # Multiplications' worth of clearing, filling and copying a cell of a front.

# Average reward.
FIRST_HORIZON = 1e3  # Steps. A shorter one says little of the gain, and a longer one mixes slowly.
EXACT_HORIZON = 1e7  # With elimination, this outlasts most mixing and costs no more.
HORIZON_GROWTH = 100  # The policy changes little between horizons this far apart.
LONGEST_HORIZON = 1e13  # Beyond this float64 cannot hold the discount.
IDLE_HORIZONS = 3  # Solves without a gain, after which only rounding can be left.
