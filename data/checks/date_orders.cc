#include "data/checks/date_orders.h"

#include <vector>

#include "core/job/features.h"
#include "data/features/date_survey.h"
#include "data/features/spelling.h"

namespace holdfast {

void settle_date_orders(const Sample& sample, Job& job) {
  std::size_t next_key = 0;
  for (FeatureSpec& feature : job.features) {
    const std::size_t key = next_key;
    next_key += keys_of(feature).size();
    if (!is_calendar(feature) || !feature.learnt || date_orders_of(feature).is_settled()) continue;
    std::vector<DateSurvey> pieces(sample.blocks().size());
    sample.read([&](std::size_t piece, RecordReader::Found found, const Record& record,
                    const RecordReader& /*reader*/) {
      if (found == RecordReader::Found::record)
        pieces[piece].note(class_text(record.fields[key]).value_or(""));
      return true;
    });
    DateSurvey all;
    for (const DateSurvey& piece : pieces) all.merge(piece);
    DateOrders orders = date_orders_of(feature);
    orders.narrow(all.conclude());
    feature.learnt->names = orders.names();
  }
}

}  // namespace holdfast
