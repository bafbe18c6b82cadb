"""The tuned numbers of method "joint", with their reasons. The steps are those of docs/model.md."""

# Step 1: coordinates

# Whitening costs the square of the features for each particle. Screening keeps those that clearly matter.
MOST_FEATURES = 200
# Axes are found on this many particles, which gives each correlation to about ±0.01.
PILOT_PARTICLES = 8192
# With fewer particles than this for each feature, estimated correlations would mislead; they are not used.
PARTICLES_A_FEATURE = 10
# Added to variances before whitening, so that features that are nearly the same count once.
WHITENING_RIDGE = 0.01
# A particle is wild if its squared distance is this many times one that ordinary particles reach: that of a
# normal particle at this chance, or this quantile in the study if that is larger.
WILD_MARGIN, WILD_CHANCE, ORDINARY_PARTICLES = 1.5, 1e-4, 0.98
# Neighbouring knots of a continuous feature's normal scores are 0.16 apart. A step of 1 shows many ties.
SCORE_JUMP_OF_TIES = 1.0
# Where more of a run than this looks wild, the run itself is odd, and its summaries must show that.
MOST_WILD = 0.1

# Step 2: summaries

# A covariance has axes² / 2 entries. Ten axes give 55, which is about as many as a study has runs.
SPREAD_AXES = 10
# A run needs about this many particles for each axis before its covariance is used without shrinking.
PARTICLES_AN_AXIS = 4
# Keeps the logarithm of a variance finite where a feature is constant within a run.
SPREAD_FLOOR = 0.02
# Scores are cut off at these SDs before their third and fourth powers, or a few particles would decide them.
SKEW_CLIP, KURTOSIS_CLIP = 2.5, 3.5
# The summaries' covariance is learned from the runs, and needs about three for each summary.
RUNS_A_SUMMARY = 3
# Means tell more than spreads, so they get first call on that room, up to these numbers.
SHARE_OF_MEANS, MOST_MEANS, MOST_SPREADS = 2 / 3, 10, 8
# Up to this many features, there is room for every axis's skewness without screening.
MOST_AXES_FOR_SKEW = 4
# A component is kept if new runs would vary along it by this many times their sampling variance. That is
# about one standard error above 1 with 30 runs.
SIGNAL_TO_NOISE = 1.25
# The ridge on a minor axis's variance is this × (features / runs)²: slight at 20 features and 76 runs, and
# about 3 at 100 features and 30 runs, where whitening would only magnify noise.
MINOR_AXES_PENALTY = 0.3
# Components are found again without each of this many parts of the runs.
COMPONENT_PARTS = 5
# A false find in screening gives a false signal, so it is allowed in 1 study of 50. A statistic that passed
# is real, and needs only the usual level to show that it adds something.
SCREENING_LEVEL, ADDITION_LEVEL = 0.02, 0.05
# Single statistics come on top of the room above, so they are kept to one for every ten runs.
RUNS_A_SINGLE = 10
# Of very many features, screening looks at this many particles of a run, which show its skewness to ±0.08.
SCREENED_PARTICLES = 1000
# With one row a run, these numbers of components are tried. More must cut the error by this share, since
# each one also adds to the covariance that has to be learned.
MEANS_OF_ROWS, WORTHWHILE_GAIN = (10, 15, 20, 30), 0.1
# The forward model follows curved effects of the conditions itself. Those alone gave a curved regression an
# error of 0.8 to 1 times the straight line's, so it must do clearly better than that to be used.
CURVED_GAIN = 0.7
# Its kernel runs from local to nearly quadratic, and its ridge from nearly exact rows to pure noise.
CURVED_WIDTHS, CURVED_RIDGES = (1, 4, 16, 64, 256), tuple(10.0**power for power in range(-8, 1))
# Its cost is the cube of the runs: for each width while tuning, and then once.
MOST_CURVED_TUNING_RUNS, MOST_CURVED_RUNS = 200, 1000

# Step 3: the forward model

# Scales and terms are chosen without each of this many parts of the runs; the spline has a chain for each.
PARTS = CHAINS = 4
# Tuning costs the cube of the runs, and a few scales for each condition need no more than this many.
MOST_TUNING_RUNS = 96
# Log-normal priors on the kernel's scales. An effect is expected to be smaller than the noise, so that an
# inert condition drops out, but may be a thousand times larger. Lengths are about 0.7 of the range.
USUAL_SLOPE, USUAL_CURVED, VARIANCE_PRIOR_SD = 0.3, 0.3, 3.0
USUAL_ROUGHNESS, ROUGHNESS_PRIOR_SD = 2.0, 1.5
# Rprop's steps in a log scale. They start at the longest, or they would often miss a mode at short lengths.
STEP_GROWTH, LONGEST_STEP = 1.3, 2
# Tuning ends when a step promises to raise the log posterior by less than this for each run, or after so many
# steps. A few runs give a long, gentle slope, on which a fixed limit would stop too soon.
LEAST_GAIN_A_RUN, MOST_TUNING_STEPS = 0.005, 24
# No summary is scaled to over 10,000 times its noise. With no noise at all, slopes would grow for ever.
LARGEST_SLOPE = 1e10
# Added to the noise's diagonal while tuning, so that it can be inverted with more summaries than runs.
TUNING_RIDGE = 0.01
# Calibration runs in float32, whose rounding would show beside the noise past these.
LARGEST_CURVED, LEAST_BUMP_VARIANCE = 1e5, 1e-5
# The constant's prior variance: flat, beside summaries of about unit noise.
FLAT_VARIANCE = 1e6
# The mean's variance stops at this many times what most held-out runs had, or at the noise's if that is more.
VARIANCE_HEADROOM = 2
# The Gaussian process is carried by bumps at this many runs. A prediction costs their square.
BUMPS = 48
# Iterations of a spline chain, a third of them warm-up; they start from the straight-line fit. Twice as
# many cut the error by under 0.001 SD over 182 random studies.
ITERATIONS = 1000
# The number of terms is Poisson with an exponential mean. A fixed mean would fit noise in small studies.
EXPECTED_TERMS = 10
# A chain keeps to its first 32 slots, or to a term for this many runs if that is more.
RUNS_A_TERM = 4
# Dozens of runs can show few interactions or bends: terms of one, two and three conditions, and linear ones.
TERM_ORDERS, EDGE_CHANCE = (0.55, 0.35, 0.10), 0.5
# Shared terms are idle in most summaries, so g is expected at a tenth of the usual runs / 2.
G_SCALE_A_RUN = 0.05
# Draws kept for the surface and for R-hat. Neighbouring draws are alike, so a few serve for the mean.
DRAWS_A_CHAIN, AVERAGED_DRAWS_A_CHAIN = 16, 3
# Halves of eight draws from a settled chain seldom pass this. Chains that do run on, once, for twice as long.
LARGEST_SPLINE_RHAT, SPLINE_ROUNDS = 1.3, 2

# Step 4: the noise

# The first round finds the trend, the second the odd runs, and the third discounts them.
NOISE_ROUNDS = 3
# Summaries are scaled so that a straight line leaves a variance of 1. This keeps an exact fit invertible.
LEAST_NOISE_VARIANCE = 1e-5
# In runs' worth of belief: from no shrinkage to a covariance that is in effect diagonal.
SHRINKAGE_RANGE = (1e-3, 300)
# Shrinkage may multiply the variance of the quietest direction by about this much.
MOST_BLURRING = 4
# From the heaviest tails that have a variance, to ones that no study of this size can tell from normal.
DOF_RANGE = (3, 30)
# A slope of the log variance is kept where its t² passes this + 2 log(terms): in 1 study of 20 by chance.
TREND_THRESHOLD = 5
# The mean's slope is taken over twice this share of the range, which is about as wide as a sharp posterior.
SLOPE_STEP = 0.05
# An error counts for three SDs at most, so that one odd run does not widen every interval.
LARGEST_ERROR_RATIO = 9
# An estimated covariance claims a variance about this much too small, which counts as this many runs.
USUAL_INFLATION, POWER_PRIOR_RUNS = 1.15, 8

# Step 5: the sample's own noise

# The reserve's size. Sampling variance falls as 1 / n, so larger samples need no larger reserve.
KEPT_A_RUN, KEPT_RUNS = 256, 128
# A run this large is resampled even if most are far larger.
ENOUGH_TO_RESAMPLE = 40
# Resampling draws about this many particles in all, in a number of resamples between these: 150 give a
# variance to ±12%.
PARTICLES_DRAWN, RESAMPLES = 40_000, (150, 1000)
# Under `size=`, a run is resampled if it lacks at most this share of the sample's sizes; at least 8 runs are.
MOST_LACKING, FEWEST_MATCHED = 0.1, 8
# Some of every summary's noise is taken to be the run's own, or the largest run would outweigh all others.
LARGEST_SAMPLING_SHARE = 0.9
# Images' effects are learned from 20 to 400 images, which give a variance to ±30% and ±7%.
# At most 200 particles of each are used.
FEWEST_IMAGES, MOST_IMAGES, MOST_OF_AN_IMAGE = 20, 400, 200
# An inferred error is at most this many of the study's SDs. A larger one would leave nothing to be learned.
LARGEST_INFERRED = 1.5

# Step 6: the likelihood

# For a forward model whose tails were not checked. With lighter ones, extreme conditions explain an odd run.
UNCHECKED_DOF = 8

# Step 8: resemblance

# The summaries' test gets this share of the false alarms. A foreign sample's remainders are so large that
# their test needs little of it.
FIT_SHARE = 0.9
# Remainders of real runs have heavier tails than a normal, and differences of 4% in them mean nothing.
REMAINDER_DOF, REMAINDER_TOLERANCE = 10, 0.01

# Arrays are padded to multiples of these, so that folds, and studies of like size, share compiled programs.
TERMS_STEP, SUMMARIES_STEP, CONDITIONS_STEP, TUNING_RUNS_STEP, RUNS_STEP = 192, 10, 12, 32, 96
